from kmeans_viz.cli import main

raise SystemExit(main())

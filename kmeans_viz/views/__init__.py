"""Pages and data views, which turn run contexts into display lists. Only `axes_adapter` needs matplotlib."""

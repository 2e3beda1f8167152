"""The playground's groups of controls as JSON, and the hints that it shows besides the captions of its run."""

from collections.abc import Sequence

from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.graphics.display_list import FrameText
from kmeans_viz.i18n.translator import Translator, mark_translatable
from kmeans_viz.model.context import RunContext
from kmeans_viz.narration.hierarchical import LINKAGE_TEXTS
from kmeans_viz.playground.history import History
from kmeans_viz.playground.scene import FittedState
from kmeans_viz.playground.settings import ALGORITHM_ENTRIES, list_eps_stops
from kmeans_viz.playground.state import DataSourceCatalog, Outcome, PlaygroundState
from kmeans_viz.web.encoding import Json
from kmeans_viz.widgets.controller import create_button, create_checkbox, create_group, create_menu, create_slider

# Translators: each tool's name, on a small button, and then how to use it.
TOOLS = {
    "centroids": (
        mark_translatable("Centroids"),
        mark_translatable("Drag a centroid, or click to place a new one. Double-click one to remove it."),
    ),
    "spray": (mark_translatable("Spray"), mark_translatable("Click or drag to spray points.")),
    "erase": (mark_translatable("Erase"), mark_translatable("Drag over points to erase them.")),
    "outlier": (
        mark_translatable("Outlier"),
        mark_translatable(
            "Press far from the other points to add one, then drag it. It pulls a small cluster's mean more."
        ),
    ),
    "inspect": (mark_translatable("Inspect"), mark_translatable("Click a point to see its distance to each centroid.")),
}
EDITING_TOOLS = ("spray", "erase", "outlier")
EXPONENTS = (1.1, 1.5, 2.0, 3.0, 5.0)
MIN_SAMPLES_STOPS = range(1, 31)
# Translators: kinds of covariance, in a narrow menu.
COVARIANCE_LABELS = {
    "full": mark_translatable("full"),
    "diagonal": mark_translatable("diagonal"),
    "spherical": mark_translatable("spherical"),
}
CHOICE_LABELS = {
    "covariance": (mark_translatable("covariance"), COVARIANCE_LABELS),
    "linkage": (mark_translatable("linkage"), {key: texts.name for key, texts in LINKAGE_TEXTS.items()}),
}
# Translators: ways to pick the starting centroids, in a menu.
INIT_LABELS = {
    "random": mark_translatable("random points"),
    "uniform": mark_translatable("anywhere"),
    "partition": mark_translatable("random clusters"),
    "farthest": mark_translatable("farthest first"),
    "k-means++": mark_translatable("k-means++"),
}
MANUAL_INIT_LABEL = mark_translatable("by hand")
POINT_COUNTS = (10, 20, 30, 50, 100, 200, 300, 500, 1000, 2000, 5000)
SPREADS = tuple(tenths / 10 for tenths in range(2, 31))
MAX_SHORT_LENGTH = 5  # characters; a row holds three scores of this length, or two longer ones
MAX_SHORT_OUTCOMES, MAX_LONG_OUTCOMES = 8, 5


def list_tools(state: PlaygroundState) -> list[str]:
    """Return the tools that apply to the algorithm of `state`."""
    return [tool for tool in TOOLS if tool != "centroids" or state.has_initialization]


def build_tools_group(context: RunContext, state: PlaygroundState, selected_tool: str) -> Json:
    format_message = context.translator.format_message
    buttons = (
        create_button(
            "tool",
            format_message(TOOLS[tool][0]),
            describe_tool(tool, context),
            icon=tool,
            value=tool,
            pressed=tool == selected_tool,
        )
        for tool in list_tools(state)
    )
    # Translators: the heading of the tools that a mouse or finger can use.
    return create_group("tools", format_message("Pointer"), buttons)


def build_history_group(translator: Translator, can_undo: bool, can_redo: bool) -> Json:
    format_message = translator.format_message
    actions = [
        ("undo", format_message("Undo"), "Ctrl+Z", can_undo),
        ("redo", format_message("Redo"), "Ctrl+Shift+Z", can_redo),
    ]
    buttons = (
        create_button(
            name, label, format_message("{action} ({key})", action=label, key=key), icon=name, enabled=enabled
        )
        for name, label, key, enabled in actions
    )
    return create_group("history", "", buttons)


def build_algorithm_group(translator: Translator, state: PlaygroundState) -> Json:
    format_message = translator.format_message
    labels = {key: format_message(entry.spec.name) for key, entry in ALGORITHM_ENTRIES.items()}
    controls = [create_menu("algorithm", format_message("Algorithm"), state.algorithm, labels)]
    controls += [_build_setting_control(translator, state, name) for name in state.algorithm_arguments]
    return create_group("algorithm", "", controls)


def _build_setting_control(translator: Translator, state: PlaygroundState, name: str) -> Json:
    """Build the menu or slider of the setting `name`. It always includes the current value, which a board may set."""
    format_message, value = translator.format_message, state.algorithm_arguments[name]
    if isinstance(value, str):
        label, choices = CHOICE_LABELS[name]
        return create_menu(name, format_message(label), value, {key: format_message(choices[key]) for key in choices})
    if name == "m":
        labels = {str(m): f"m = {translator.format_number(m)}" for m in sorted({*EXPONENTS, value})}
        return create_menu(name, name, str(value), labels)
    stops = list_eps_stops(state.clustered_points) if name == "eps" else MIN_SAMPLES_STOPS
    return create_slider(name, name, value, {stop: translator.format_number(stop) for stop in sorted({*stops, value})})


def build_init_group(translator: Translator, state: PlaygroundState, max_k: int) -> Json:
    format_message = translator.format_message
    selected = state.method if state.explicit_init is None else ""
    methods = INIT_LABELS if selected else {"": MANUAL_INIT_LABEL} | INIT_LABELS
    labels = {method: format_message(label) for method, label in methods.items()}
    controls = [
        create_menu("method", format_message("How to start"), selected, labels),
        create_button("new-start", format_message("New start"), format_message("Pick other starting centroids")),
        create_slider("k", "k", state.k, {k: translator.format_integer(k) for k in range(1, max(max_k, state.k) + 1)}),
        create_button("clear", format_message("Clear"), format_message("Remove the centroids, to place your own")),
    ]
    if not state.has_initialization:
        is_used = {"k": state.algorithm_entry.takes_k, "new-start": state.algorithm_entry.takes_seed}
        return create_group("start", "", [control for control in reversed(controls) if is_used.get(control["name"])])
    # Translators: a noun, heading the controls that choose the starting centroids.
    return create_group("start", format_message("Start"), controls)


def build_data_group(
    translator: Translator, state: PlaygroundState, sources: DataSourceCatalog, history: History
) -> Json:
    """Build the Data menu, which lists the drawings after the data sets, and the controls of the selected item."""
    format_message, source, strokes = translator.format_message, state.source, history.get_strokes()
    labels, listed_ids = sources.get_menu_items(translator), {*history.list_drawing_ids(), state.stroke_id}
    for stroke_id in filter(listed_ids.__contains__, strokes):
        labels[stroke_id] = translator.format_plural(
            # Translators: an item of the menu of data sets.
            "drawing {number} ({n} point)",
            "drawing {number} ({n} points)",
            len(history.entries[stroke_id].state.dataset.points),
            number=translator.format_integer(strokes[stroke_id].drawing_number),
        )
    selected = state.stroke_id if state.stroke_id in labels else source.name
    controls = [create_menu("source", format_message("Data set"), selected, labels)]
    if source.name in sources.generators and not state.stroke_id:  # these controls would replace a drawing
        count_labels: dict[float, str] = {n: translator.format_integer(n) for n in POINT_COUNTS}
        spread_labels = {spread: translator.format_fixed(spread, 1) for spread in SPREADS}
        controls += [
            create_button("reload", format_message("New points"), format_message("Draw other points of the same kind")),
            # Translators: this and the next label sliders: how many points, and how scattered they are.
            create_slider("n", format_message("points"), source.n, count_labels),
            create_slider("spread", format_message("spread"), source.spread, spread_labels),
        ]
    else:
        tooltip = format_message("Go back to the points as they were loaded")
        controls.append(create_button("reset", format_message("Reset"), tooltip, enabled=bool(state.stroke_id)))
    controls += [
        create_checkbox("standardize", format_message("standardize"), state.standardize),
        create_button("download", "CSV", format_message("Download the points"), icon="download"),
    ]
    return create_group("data", format_message("Data"), controls)


def build_board_group(translator: Translator, is_afresh: bool, has_history: bool) -> Json:
    """Build the saved page's buttons for boards. Once the page has started afresh, it offers to delete the history."""
    format_message = translator.format_message
    buttons = [
        # Translators: a board is the points, centroids, algorithm and settings of a playground. Keep buttons short.
        create_button("copy-link", format_message("Copy link"), format_message("Copy a link that holds this board")),
        create_button("save-board", format_message("Save board"), format_message("Download this board as a file")),
        create_button("choose-board", format_message("Open board"), format_message("Open a board from a file")),
    ]
    if is_afresh and has_history:
        tooltip = format_message("Delete every drawing that this browser has stored for this page")
        buttons.append(create_button("forget", format_message("Delete drawings"), tooltip))
    else:
        tooltip = format_message("Go back to the first board of this page. Your drawings stay in the Data menu.")
        buttons.append(create_button("afresh", format_message("Start again"), tooltip, enabled=has_history))
    return create_group("board", "", buttons)


def build_outcomes_group(context: RunContext, state: PlaygroundState, outcomes: Sequence[Outcome]) -> Json:
    """Build a button for each recent outcome, newest first, and for the best one. Each restores its state."""
    if not state.has_initialization:
        return create_group("outcomes", "", [])
    translator, format_message = context.translator, context.translator.format_message
    # Use the fewest digits that distinguish the scores. Later digits of a soft run depend only on when it stopped.
    digit_counts = range(4, 5 if context.trace.supports(Capability.SOFT_MEMBERSHIPS) else 8)
    formattings = [[translator.format_number(outcome.score, count) for outcome in outcomes] for count in digit_counts]
    scores = max(formattings, key=lambda scores: len(set(scores)))
    recent_count = MAX_SHORT_OUTCOMES if all(len(score) <= MAX_SHORT_LENGTH for score in scores) else MAX_LONG_OUTCOMES
    best_index = min(range(len(outcomes)), key=lambda index: outcomes[index].rank, default=0)
    buttons = []
    for index, (outcome, score) in enumerate(zip(outcomes, scores, strict=True)):
        if index == best_index or index >= len(outcomes) - recent_count:
            is_seeded = outcome.state.explicit_init is None
            method = format_message(INIT_LABELS[outcome.state.method] if is_seeded else MANUAL_INIT_LABEL)
            number, is_best = translator.format_integer(index + 1), len(set(scores)) > 1 and score == scores[best_index]
            button = create_button(
                "outcome",
                # Translators: marks the best of several results, as in "551 best".
                format_message("{value} best", value=score) if is_best and index == best_index else score,
                format_message("Bring back start {n} ({method})", n=number, method=method),
                detail=f"#{index + 1}",
                value=index,
                pressed=outcome.state.init_key == state.init_key,
                best=is_best,
            )
            buttons.append(button)
    note = "" if buttons else format_message("Finish a run to list {the_objective} here.")
    # Translators: the heading of a list of the scores at which runs ended.
    return create_group("outcomes", format_message("Results"), reversed(buttons), note)


def build_suggestions_group(fitted_state: FittedState, last_drawing: str | None, is_window_fitted: bool) -> Json:
    """Build buttons for likely next actions. `is_window_fitted` is False once the points have been edited."""
    context, buttons = fitted_state.points_context, []
    format_message = fitted_state.layout_context.translator.format_message
    if last_drawing:
        buttons.append(create_button("source", format_message("Bring back the last drawing"), value=last_drawing))
    if context and context.dominance_note:
        buttons.append(create_button("standardize", format_message("Standardize the columns"), value=True))
    elif context and context.projection.is_stretched and not is_window_fitted:
        buttons.append(create_button("refit", format_message("Fit the view to the points")))
    return create_group("offers", "", buttons)


def describe_tool(tool: str, context: RunContext) -> str:
    """Explain how to use `tool` with the algorithm of `context`."""
    if tool == "inspect" and context.trace.supports(Capability.SOFT_MEMBERSHIPS):
        return context.translator.format_message("Click a point to see each cluster's share of it.")
    if tool == "inspect" and not context.has_centroids:
        return context.translator.format_message("Click a point to see its values and its cluster.")
    if tool == "outlier" and (context.supports(Capability.CENTERS_ON_POINTS) or not context.has_centroids):
        return context.translator.format_message("Press far from the other points to add one, then drag it.")
    return context.translator.format_message(TOOLS[tool][1])


def describe_tool_restriction(tool: str, fitted_state: FittedState, step_index: int, max_k: int) -> str:
    """Explain why a press with `tool` can add nothing, or return "" if it can."""
    translator, column_count = fitted_state.layout_context.translator, fitted_state.state.dataset.points.shape[1]
    if column_count > 2 and tool in EDITING_TOOLS:
        return translator.format_message(
            "This data has {n} columns and the picture is flat, so its points cannot be edited.",
            n=translator.format_integer(column_count),
        )
    if tool == "centroids" and len(fitted_state.get_centroids(step_index)) >= max_k:
        return translator.format_message(
            "The limit is {n} centroids. Drag one, or double-click to remove it.",
            n=translator.format_integer(max_k),
        )
    return ""


def generate_hint(tool: str, fitted_state: FittedState, step_index: int) -> str:
    """Explain how to use `tool`, and what to do next."""
    context, translator = fitted_state.context, fitted_state.layout_context.translator
    if context is None:
        return fitted_state.state.describe_problem(translator)
    if tool == "inspect" or context.dominance_note:  # for a dominant column, a button suggests the next action
        advice = ""
    elif not fitted_state.state.has_initialization:
        advice = translator.format_message("Press Play to see the steps.")
    elif step_index == len(context.steps) - 1:  # with one cluster, every start has the same result
        advice = translator.format_message("Another start may give a different result.") if context.trace.k > 1 else ""
    elif context.trace.supports(Capability.LLOYD_STEPS):  # the centroids are the whole state of Lloyd's loop
        advice = translator.format_message("Then press Play to continue from there.")
    else:
        advice = translator.format_message("Then press Play to start from there.")
    return translator.join_sentences(describe_tool(tool, context), advice)


def generate_final_text(context: RunContext, default_text: FrameText) -> FrameText:
    """Return the text of the result, with a challenge in place of the advice to call `kmeans` with other arguments."""
    translator, trace, step = context.translator, context.trace, context.steps[-1]
    is_custom_caption = default_text.caption in dict(context.options.captions).values()
    if is_custom_caption or not trace.supports(Capability.RESTARTS):
        return default_text
    if trace.is_degenerate or not (step.score and context.restart_summary.better_init):
        return default_text
    challenge = (
        translator.format_message("Another start ends higher, which is better. Can you find one?")
        if trace.spec.get_objective(trace.metric).is_maximized
        else translator.format_message("Another start ends lower, which is better. Can you find one?")
    )
    reason = context.caption_generator.generate_caption(step).action
    return default_text._replace(caption=translator.join_sentences(reason, challenge))

"""`skda graph`."""

import io
from argparse import Namespace

from skda._cli.describe import describe_data, describe_graph
from skda._cli.messages import print_note
from skda._cli.options import check_paths, read_sources
from skda._dag.graph import AugmentedDAG
from skda._dag.graph.learn import learn_augmented_dag
from skda._display.files import write_atomically
from skda.plotting._graph import Layout, plot_graph


def run_graph(args: Namespace) -> int:
    """Show what the label depends on, and what changes between domains."""
    if args.output:
        check_paths([(args.output, (".json", ".png", ".svg"))], args.files)
    data, _ = read_sources(args, args.files)
    print(f"{describe_data(data)}\n", flush=True)
    graph = learn_augmented_dag(
        *data, regress=args.regress, alpha=args.alpha, random_state=args.seed
    )
    print(
        "Each line is a node <- its parents. θ marks change between domains, and "
        f"{graph.label} is {args.label}.\nA percentage is an edge's stability: how often a random "
        "half of the sources is enough to detect it.\n"
    )
    print(f"{graph}\n\n{describe_graph(graph, args.label)}")
    if args.output:
        write_atomically(args.output, _render_graph(graph, args.label, args.output.suffix.lower()))
        print_note(f"wrote {args.output}")
    return 0


def _render_graph(graph: AugmentedDAG, label: str, suffix: str) -> str | bytes:
    if suffix == ".json":
        return graph.to_json() + "\n"
    from matplotlib.figure import Figure

    figure = Figure(Layout(graph, label).figure_size, dpi=150, layout="constrained")
    plot_graph(graph, label_name=label, ax=figure.subplots())
    figure.savefig(stream := io.BytesIO(), format=suffix[1:])
    return stream.getvalue()

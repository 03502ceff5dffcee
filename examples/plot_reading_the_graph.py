"""
Reading the graph
=================

The augmented DAG says which features predict the label, and which of them behave differently
from domain to domain. This simulation has a known graph, Figure 1 of Zhang et al. (2020).
"""

import matplotlib.pyplot as plt

from skda import learn_augmented_dag
from skda.datasets import make_figure1
from skda.plotting import plot_graph

data = make_figure1(n_domains=9, n_samples=500, random_state=0)
learned = learn_augmented_dag(data.X, data.y, data.groups)

_, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot_graph(data.graph, ax=axes[0]).set_title("true")
plot_graph(learned, ax=axes[1]).set_title("learned")
plt.show()

# %%
# In the true graph, ``x4`` depends on the label in the same way everywhere, so it needs no
# adaptation. ``x1`` has a θ, which is inferred anew in each domain. ``x3`` is independent of the
# label, but is a parent of ``x1``. ``x5`` and ``x6`` are outside the blanket, so they are omitted.
#
# Each percentage is a stability: the fraction of random halves of the sources in which the test
# of that edge or θ is significant. An edge without a number has 100%. The printed graph has them
# all.

print(learned)

# %%
# A learned graph can miss a weak edge or reverse one, and stability shows neither. Prediction needs
# less: the label's Markov blanket (the filled boxes), and which of its nodes change.

for name, graph in [("true", data.graph), ("learned", learned)]:
    changing = [node for node in graph.changing if node in {graph.label, *graph.markov_blanket}]
    print(f"{name:8}blanket: {graph.markov_blanket}, changing: {changing}")

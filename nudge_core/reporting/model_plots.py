"""Plots of why a model is what it is, each as SVG text."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from nudge_core.numeric.arrays import Model
from nudge_core.reporting.canvas import AMBER, BLUE, GREY, canvas, colour
from nudge_core.reporting.labels import heading
from nudge_core.reporting.plots import segment_map
from nudge_core.segmentation.clustering import trial_table
from nudge_core.segmentation.space import scaled_names

LOADINGS_SHOWN = 10


def components(space: Model) -> str:
    names, axes_of_pca = scaled_names(space), space["axes"]
    strongest = np.argsort(np.hypot(*axes_of_pca[:2]))[-LOADINGS_SHOWN:]
    with canvas(2, height=3.2, left=2.0, right=0.3) as drawing:
        loadings, variance = drawing.axes
        for index, shade in enumerate((BLUE, AMBER)):
            rows = np.arange(len(strongest)) + 0.2 - 0.4 * index
            loadings.barh(rows, axes_of_pca[index, strongest], 0.4, color=shade)
        loadings.set_yticks(range(len(strongest)), [heading(names[i]) for i in strongest])
        loadings.locator_params("x", nbins=2)
        loadings.set_title("Loadings")
        count = len(space["explained"])
        variance.bar(range(1, count + 1), 100 * space["explained"], color=[BLUE, AMBER, *[GREY] * (count - 2)])
        variance.set(title="Variance, %", xlabel="component", xticks=range(1, count + 1, 1 + count // 4))
    return drawing.svg


def _search_curves(trials: pd.DataFrame, curves: dict[str, str]) -> str:
    chosen = trials[trials.is_chosen]
    with canvas(len(curves), height=2.4) as drawing:
        for axes, (score, title) in zip(drawing.axes, curves.items(), strict=True):
            axes.plot(trials.clusters, trials[score], color=BLUE, marker="o", markersize=3)
            axes.plot(chosen.clusters, chosen[score], "o", color=AMBER, markersize=8)
            axes.set(title=title, xlabel="clusters", xticks=trials.clusters[:: 1 + len(trials) // 6])
    return drawing.svg


def _k_distances(fitted: Model) -> str:
    with canvas(height=2.4) as drawing:
        axes = drawing.axes[0]
        axes.plot(np.linspace(0, 100, len(fitted["k_distances"])), fitted["k_distances"], color=BLUE)
        axes.axhline(fitted["eps"], color=AMBER, label=f"eps = {fitted['eps']:.3g}")
        axes.set(title="k-distance curve", xlabel="% of customers, nearest first")
        axes.legend()
    return drawing.svg


def _dendrogram(fitted: Model) -> str:
    with canvas(height=2.4) as drawing:
        across, heights = fitted["dendrogram"]
        drawing.axes[0].plot(across.T, heights.T, color=BLUE, linewidth=1)
        drawing.axes[0].set(title="Dendrogram: the last merges", xticks=[], ylabel="Ward distance")
    return drawing.svg


def _barycenters(fitted: Model, variables: Sequence[str]) -> str:
    shown = ("revenue", "expenses", "card_expenses")
    with canvas(len(shown), height=2.4) as drawing:
        for axes, variable in zip(drawing.axes, shown, strict=True):
            for cluster, centre in enumerate(fitted["centres"]):
                axes.plot(range(1 - len(centre), 1), centre[:, variables.index(variable)], color=colour(cluster))
            axes.set(title=variable.partition("_")[0].capitalize())
        drawing.axes[1].set_xlabel("months before the fit")
        drawing.axes[0].set_ylabel("standardized")
    return drawing.svg


def clustering_plots(clustering: Model, variables: Sequence[str]) -> dict[str, Callable[[], str]]:
    """The plots that a model has the data for, by name, not yet drawn."""
    fitted, trials, algorithm = clustering.get("fitted", {}), trial_table(clustering), clustering["algorithm"]
    plots: dict[str, Callable[[], str]] = {}
    if trials.bic.notna().any():
        plots["search"] = lambda: _search_curves(trials, {"bic": "BIC", "aic": "AIC"})
    elif trials.inertia.notna().any():
        plots["search"] = lambda: _search_curves(trials, {"inertia": "Cost (elbow)", "silhouette": "Silhouette"})
    if "k_distances" in fitted:
        plots["k_distances"] = lambda: _k_distances(fitted)
    if "dendrogram" in fitted:
        plots["dendrogram"] = lambda: _dendrogram(fitted)
    if "map" in fitted.get("sample", {}):
        plots["map"] = lambda: segment_map(
            "UMAP, with HDBSCAN's clusters", fitted["sample"]["map"], fitted["sample"]["labels"], {}
        )
    if fitted and algorithm == "timeseries_kmeans":
        plots["barycenters"] = lambda: _barycenters(fitted, variables)
    return plots

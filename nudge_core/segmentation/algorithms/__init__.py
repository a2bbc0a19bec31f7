"""The clustering algorithms. A new one is a module beside these and an entry here."""

from nudge_core.segmentation.algorithms.dbscan import DBSCAN
from nudge_core.segmentation.algorithms.gmm import GMM
from nudge_core.segmentation.algorithms.hdbscan_umap import HDBSCAN
from nudge_core.segmentation.algorithms.kmeans import KMEANS
from nudge_core.segmentation.algorithms.kprototypes import KPROTOTYPES
from nudge_core.segmentation.algorithms.timeseries_kmeans import TIMESERIES_KMEANS
from nudge_core.segmentation.algorithms.ward import WARD

ALGORITHMS = {a.name: a for a in (KMEANS, KPROTOTYPES, GMM, HDBSCAN, TIMESERIES_KMEANS, DBSCAN, WARD)}

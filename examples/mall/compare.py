"""Method C on the 200-row mall data: DBSCAN against K-means and Ward, and its noise typed.

python examples/mall/compare.py Mall_Customers.csv
"""

import sys

import pandas as pd

from nudge_core.api import cluster, compare_algorithms, standardize, type_outliers

mall = pd.read_csv(sys.argv[1])
income, spending = mall["Annual Income (k$)"], mall["Spending Score (1-100)"]
values = standardize(pd.concat([income, spending], axis=1).to_numpy(dtype=float))

searched = cluster(values, "dbscan", search=True)
labels = {
    "dbscan, published": cluster(values, "dbscan", eps=0.4, min_samples=9).labels,
    "dbscan, eps 0.3": cluster(values, "dbscan", eps=0.3, min_samples=9).labels,
    "dbscan, searched": searched.labels,
    "kmeans": cluster(values, "kmeans", k=5).labels,
    "ward": cluster(values, "ward", k=5).labels,
}
scores = ["clusters", "coverage", "silhouette", "davies_bouldin", "calinski_harabasz", "silhouette_common"]
print(compare_algorithms(values, labels).set_index("algorithm")[scores].round(4).to_string())
print("\nThe search chose", searched.trials.query("is_chosen").parameters.item())

noise = labels["dbscan, published"] == -1
kinds = type_outliers(income[noise].to_numpy(), spending[noise].to_numpy(), income.median(), spending.median())
print(f"\nThe {noise.sum()} noise points:", pd.Series(kinds).value_counts().to_string(), sep="\n")

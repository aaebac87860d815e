"""Pipelines of scikit-learn, fitted to noise."""

import numpy as np
from sklearn import cluster, decomposition, ensemble, impute, linear_model, naive_bayes, neighbors, neural_network, svm
from sklearn import preprocessing as prepare
from sklearn.feature_selection import SelectKBest
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

from benchmarks.zoo.subject import BATCH, Input, Subject

FEATURES, ROWS = 8, 120
STEPS = {
    "mlp-classifier": lambda: (prepare.StandardScaler(), neural_network.MLPClassifier((16,), max_iter=30)),
    "mlp-regressor": lambda: (impute.SimpleImputer(), prepare.MinMaxScaler(), neural_network.MLPRegressor(max_iter=30)),
    "logistic-regression": lambda: (SelectKBest(k=5), linear_model.LogisticRegression()),
    "ridge": lambda: (prepare.PolynomialFeatures(), linear_model.Ridge()),
    "pca-k-means": lambda: (prepare.Normalizer(), decomposition.PCA(4), cluster.KMeans(3)),
    "random-forest": lambda: (ensemble.RandomForestClassifier(5, max_depth=4),),
    "gradient-boosting": lambda: (ensemble.GradientBoostingRegressor(n_estimators=8),),
    "support-vectors": lambda: (prepare.RobustScaler(), svm.SVR()),
    "nearest-neighbours": lambda: (neighbors.KNeighborsClassifier(3),),
    "naive-bayes": lambda: (prepare.Binarizer(), naive_bayes.BernoulliNB()),
    "gaussian-mixture": lambda: (GaussianMixture(3),),
}


def architectures() -> list[str]:
    return list(STEPS)


def make(architecture: str, random: np.random.Generator) -> Subject:
    np.random.seed(random.integers(2**31))  # what an estimator without a random_state draws from
    rows = random.standard_normal((ROWS, FEATURES), np.float32)
    fitted = make_pipeline(*STEPS[architecture]()).fit(rows, rows[:, :3].argmax(1))
    return Subject(fitted, (Input("features", (BATCH, FEATURES)),))

import pytest

from reducer.rewrites.rules import features
from tests.reducer.rewrites.support import INFINITIES, assert_same, draw, single


@pytest.mark.parametrize("shape", [(5,), (3, 5)])
def test_columns(rng, shape):
    feed = {"x": draw(rng, *shape, specials=INFINITIES)}
    assert_same(features.columns, single("ai.onnx.ml.Binarizer", feed, threshold=1.0), feed)
    assert_same(features.columns, single("ai.onnx.ml.ArrayFeatureExtractor", feed, {"at": [4, 0, 4]}), feed)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 3, 0), (2, 2, 2), (1, 3, 4)])
@pytest.mark.parametrize("shapes", [[(30,), (2,)], [(3, 30), (2, 1)]])
def test_n_grams(rng, mode, shortest, longest, skips, shapes):
    feeds = [{"x": rng.integers(0, 3, shape)} for shape in shapes]
    pool = {
        "pool_int64s": [0, 2, 0, 1, 2, 2, 1, 0, 2],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [3, 0, 1, 6, 2] if mode == "TF" else range(5),
    }
    model = single("TfIdfVectorizer", feeds[0], dynamic=True, mode=mode, min_gram_length=shortest, max_gram_length=longest, max_skip_count=skips, weights=[0.5, 1.0, 2.0, 3.0, 4.0], **pool)  # fmt: skip
    assert_same(features.count_n_grams, model, *feeds)

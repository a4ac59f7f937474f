"""100 sentences for each of FewRel's 80 relations (Han et al. 2018, MIT).

The sample is Qin and Joty's (2022), so figures on it compare with no paper's.
"""

from sma.data.dataset import Dataset, hold_out, text_examples
from sma.data.download import fetch

_URL = (
    "https://raw.githubusercontent.com/qcwthu/Continual_Fewshot_Relation_Learning/"
    "9d94a9ddc9de6300deec1d5bd434cda0a7a3f1eb/data/fewrel/CFRLdata_10_100_10_5/test_0.txt"
)
_SHA256 = "6d6f14ce646b986ba3a600c10826ac7e61a42be8e1885d250fdbf83e35db8727"


def load_fewrel() -> Dataset:
    """Each text is `head | tail | sentence`. Texts of one sentence stay in one split."""
    lines = fetch("fewrel/test_0.txt", _URL, _SHA256).read_text(encoding="utf-8").splitlines()
    pairs, sentences = [], []
    for line in lines:
        relation, _, sentence, head, _, tail, *_ = line.split("\t")
        pairs.append((f"{head} | {tail} | {sentence}", f"relation {int(relation):02}"))
        sentences.append(sentence)
    examples = text_examples(pairs)
    test = hold_out(examples.labels, 0.25, sentences)
    trained = [sentence for sentence, held in zip(sentences, test, strict=True) if not held]
    return Dataset(examples[~test], examples[test], hold_out(examples.labels[~test], 0.2, trained))

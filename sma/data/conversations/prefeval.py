"""PrefEval (Amazon Science, CC BY-NC 4.0): stated preferences, each with a later question."""

from sma.data.download import fetch_json_files

_ADDRESS = (
    "https://github.com/amazon-science/PrefEval/archive/"
    "50795054b5ff5f418d2b768a331d71e480f93331.zip"
)
_FILES = r"benchmark_dataset/explicit_preference/\w+\.json"
_SHA256 = "71590698dfef60c58000e7978866de5434629c0d43e66d558ea0332937830085"


def load_prefeval() -> list[tuple[str, str]]:
    topics = fetch_json_files("prefeval/prefeval.zip", _ADDRESS, _FILES, _SHA256)
    return [(row["preference"], row["question"]) for rows in topics.values() for row in rows]

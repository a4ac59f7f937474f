"""Earlier formats become the current one here, when a file is opened. Nothing else knows of them.

Each step is a pure function of a memory's description and arrays. No value here may ever change,
whatever the defaults become.

Commit 97e653f wrote format 1, and 623b1dd format 2. The gate of either starts afresh, and so does
the mix of format 1.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sma._utils.settings import REMOVED
from sma.storage.state import State, nest, part

FORMAT = 3

Description = dict[str, Any]

# The settings that format 1 used without writing them down.
_SHARED_1: Description = {
    "extra_rules": [],
    "eviction": "importance",
    "eviction_settings": {},
    "forgetting": {"gists": False},
}
_LABELS_1: Description = {
    "entropy_coded": False,
    "network_settings": {},
    "reteach": False,
    "standardise": False,
    "gnn": "rivalry",
    "gnn_edges": [0],
    "sampler": "uniform",
    "sampler_settings": {},
    "readout_settings": {},
    "exemplars": None,
    "label_exemplars": None,
    "rule_settings": {
        "represent": {"passes": 12.0, "learning_rate": 0.005, "distortion": 0.0},
        "abstract": {"separation": 0.9, "novelty": 0.45, "smallest": 12},
        "replay": {"steps": 24, "questions": 1024, "gnn_steps": 8, "gnn_learning_rate": 0.05},
        "reconsolidate": {"window": 256, "evidence": 7.0},
        "spread": {"reach": 0.9},
    },
    "readout": {
        "name": "learned",
        "frequencies": "equal",
        "evidence": ["centre", "lda", "residual", "nearest", "subspace"],
        "plenty": 16,
        "doubt": 0.5,
    },
    "forgetting": {"spared": 0.08},
}
_CONVERSATIONS_1: Description = {
    "period": 256,
    "bits": 8,
    "keep_episodes": True,
    "rules": ["distil", "relate", "bind", "settle", "weigh", "prune"],
    "rule_settings": {
        "distil": {"threshold": 0.5},
        "relate": {"neighbours": 32, "least_cosine": 0.2, "margin": 1.0, "unhinted_margin": 4.0},
        "bind": {"longest_scene": 48, "nearest": 3, "least_cosine": 0.3},
        "settle": {"quiet_days": 3.0, "characters": 8},
        "prune": {"share": 0.55, "slack": 0.05},
    },
    "graph": {"share": 0.275, "neighbours": 8, "whitening": 0.3},
    "forgetting": {
        "signals": {"salience": 2.0, "working": 8.0, "worth": 2.0, "use": 1.0, "recency": 0.1},
        "signal_settings": {},
        "chance": 0.25,
        "fewest_bits": 1,
        "spared": 0.0,
    },
}


def upgraded(description: Description, state: State) -> tuple[Description, State]:
    """A memory of labels or of conversations, in the current format."""
    if "format" in description:
        return description, state
    classifies = "seed" in description
    if "extra_rules" not in description.get("settings", {}):
        description, state = _from_format_1(description, state, classifies)
    description = description | _encoders(description)
    if classifies:
        description, state = _labels_from_format_2(description, state)
    else:  # With no kinds of mark listed, its rows are marked afresh for the later ones.
        description = {"marks": []} | description
    return description | {"settings": _pruned(description["settings"]), "format": FORMAT}, state


def _from_format_1(
    description: Description, state: State, classifies: bool
) -> tuple[Description, State]:
    settings = description.get("settings", {})
    implied = _over(_SHARED_1, _LABELS_1 if classifies else _CONVERSATIONS_1)
    own = {name.rpartition(":")[2] for name in settings.get("rules", []) if ":" in name}
    implied["rule_settings"] = {k: v for k, v in implied["rule_settings"].items() if k not in own}
    return description | {"settings": _over(implied, settings)}, state


def _encoders(description: Description) -> Description:
    def completed(stored: Description) -> Description:
        fingerprint = stored["fingerprint"] or ""  # There is none until the memory has learned.
        implied = {
            "probe": None,
            "unadapted": bool(fingerprint) and stored.get("first_release", True),
            "standardises": fingerprint.startswith(("image:", "clip:")),
        }
        layout = stored["layout"] and {"as_spelt": True} | stored["layout"]
        return (
            implied | {k: v for k, v in stored.items() if k != "first_release"} | {"layout": layout}
        )

    others = {kind: completed(own) for kind, own in description.get("encoders", {}).items()}
    return {"encoder": completed(description["encoder"])} | ({"encoders": others} if others else {})


def _labels_from_format_2(description: Description, state: State) -> tuple[Description, State]:
    old, later = description["settings"], {}
    for kind in ("text", "image", "numbers"):
        if arrays := part(state, f"kinds.{kind}"):
            later[f"kinds.{kind}"] = _engine_from_format_2(arrays, old, description["budget"])
    first = {
        name: array
        for name, array in state.items()
        if not name.startswith("kinds.") or name.count(".") == 1
    }
    state = (
        _engine_from_format_2(first, old, description["budget"]) | nest(**later) if state else {}
    )

    readout = old["readout"]
    silenced = {
        "subspace": readout["vote"] == 0,
        "nearest": readout["duel"] == 0,
        "description": True,
    }
    # The graph takes its terms from the texts that are held, at the next consolidation.
    kinds = [kind for kind in readout["evidence"] if not silenced.get(kind)]
    new = {"readout": readout | {"evidence": [*kinds, "terms", "rules"]}, "columns": None}
    new |= {"extra_evidence": [], "evidence_settings": {}}
    new |= {"gnn": "auto", "gnn_settings": {}} if old["gnn"] == "rivalry" else {}
    signals = {"plausibility": 0.1 * any(old["forgetting"]["signals"].values())}
    new["forgetting"] = _over(old["forgetting"], {"signals": signals})
    if "replay" in old["rules"] and "induce" not in old["rules"]:
        induce = {"induce": {"rounds": 60, "staleness": 0.04, "questions": 2048}}
        new |= {"rules": [*old["rules"], "induce"], "rule_settings": old["rule_settings"] | induce}
    return description | {"settings": old | new}, state


def _engine_from_format_2(old: State, settings: Description, budget: int | None) -> State:
    state = {f"model.{name}" if name.startswith("units.") else name: a for name, a in old.items()}
    if settings["gnn"] == "rivalry":  # It changed about one prediction in a thousand.
        state = {name: array for name, array in state.items() if not name.startswith("model.gnn.")}
    if "model.readout.gate.weights" in old and settings["readout"]["name"] == "learned":
        # The cosine has become the seventh column of the mix, and its last has gone.
        gate, mix = (old[f"model.readout.{name}.weights"].astype("f4") for name in ("gate", "mix"))
        state = {
            name: array for name, array in state.items() if not name.startswith("model.readout.")
        }
        state["model.mix"] = np.append(np.insert(mix[:13], 6, 0), [0.5, 0.8, 0.25]).astype("f4")
        # The gate has become linear, and starts afresh. A private release's is LDA, as it was.
        if not gate[[0, 1, 2, 3, 5]].any():
            state["model.gate"] = np.append(gate, np.zeros(2, "f4"))

    # How the bank's codes are to be read was worked out from the budget.
    fixed = sum(
        a.nbytes
        for name, a in old.items()
        if name.startswith(("model.", "units.")) and ".residuals." not in name
    )
    allowance = math.inf if budget is None else budget - fixed - 16
    shape, width = old["shape"].tolist(), old["graph.covariance.factor"].shape[1]
    if part(old, "model.network"):
        coded = (
            settings["entropy_coded"] and len(shape) > 1 and allowance < 2**16 * math.prod(shape)
        )
        return state | ({"bank.entropy_coded": np.zeros(0, np.uint8)} if coded else {})
    standardised = settings["standardise"] and (len(shape) > 1 or "units.count" in old)
    anchored = settings["anchored"] and allowance < (
        2**14 * width if standardised else 2**16 * max(width, 64)
    )
    return state | ({"bank.anchored": np.zeros(0, np.uint8)} if anchored else {})


def _over(base: Mapping[str, Any], layer: Mapping[str, Any]) -> Description:
    nested = {key for key, value in base.items() if isinstance(value, Mapping) and key in layer}
    return {**base, **layer} | {key: _over(base[key], layer[key]) for key in nested}


def _pruned(settings: Description) -> Description:
    """Without the settings that are gone. A user's rule may have the name of a built-in one."""
    own = {
        name.rpartition(":")[2]
        for name in settings["rules"] + settings["extra_rules"]
        if ":" in name
    }

    def kept(values: Description, path: str) -> Description:
        return {
            key: kept(value, f"{path}{key}.") if isinstance(value, dict) else value
            for key, value in values.items()
            if path + key not in REMOVED or path.removeprefix("rule_settings.")[:-1] in own
        }

    pruned = kept(settings, "")
    return pruned | {"rule_settings": {k: v for k, v in pruned["rule_settings"].items() if v}}

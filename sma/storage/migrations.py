"""Earlier formats become the current one here, when a file is opened. Nothing else knows of them.

Each step is a pure function of a memory's description and arrays. No value here may ever change,
whatever the defaults become.

Commit 97e653f wrote format 1, and 623b1dd format 2. The gate of either starts afresh, and so does
the mix of format 1.
"""

import math
from typing import Any

import numpy as np

from sma._utils.settings import REMOVED
from sma.storage.state import State, nest, part, state_bytes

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
    classifies, settings = "seed" in description, description.get("settings", {})
    if "extra_rules" not in settings:  # Format 1.
        implied = _over(_SHARED_1, _LABELS_1 if classifies else _CONVERSATIONS_1)
        rules = implied["rule_settings"]
        implied["rule_settings"] = {k: rules[k] for k in rules if k not in _users_rules(settings)}
        settings = _over(implied, settings)
    new: Description = {"encoder": _encoder(description["encoder"])}
    if "encoders" in description:
        new["encoders"] = {kind: _encoder(old) for kind, old in description["encoders"].items()}
    if classifies:
        state = _kinds(state, settings, description["budget"])
        settings = _label_settings(settings)
    else:  # With no kinds of mark listed, its rows are marked afresh for the later ones.
        new["marks"] = []
    return description | new | {"settings": _pruned(settings), "format": FORMAT}, state


def _encoder(old: Description) -> Description:
    fingerprint = old["fingerprint"] or ""  # There is none until the memory has learned.
    return {key: value for key, value in old.items() if key != "first_release"} | {
        "layout": old["layout"] and {"as_spelt": True} | old["layout"],
        "probe": old.get("probe"),
        "unadapted": bool(fingerprint) and old.get("first_release", True),
        "standardises": fingerprint.startswith(("image:", "clip:")),
    }


def _label_settings(old: Description) -> Description:
    readout = old["readout"]
    weights = {"subspace": readout["vote"], "nearest": readout["duel"], "description": 0}
    evidence = [kind for kind in readout["evidence"] if weights.get(kind, 1)]
    # The graph takes its terms from the texts that are held, at the next consolidation.
    new: Description = {"readout": readout | {"evidence": [*evidence, "terms", "rules"]}}
    new |= {"columns": None, "extra_evidence": [], "evidence_settings": {}}
    signals = {"plausibility": 0.1 * any(old["forgetting"]["signals"].values())}
    new["forgetting"] = _over(old["forgetting"], {"signals": signals})
    if old["gnn"] == "rivalry":
        new |= {"gnn": "auto", "gnn_settings": {}}
    if "replay" in old["rules"] and "induce" not in old["rules"]:
        induce = {"induce": {"rounds": 60, "staleness": 0.04, "questions": 2048}}
        new |= {"rules": [*old["rules"], "induce"], "rule_settings": old["rule_settings"] | induce}
    return old | new


def _kinds(old: State, settings: Description, budget: int | None) -> State:
    """The state of the first kind of input, and under `kinds.NAME` that of each later one."""
    later = {f"kinds.{kind}": part(old, f"kinds.{kind}") for kind in ("text", "image", "numbers")}
    first = _engine(_without(old, *later), settings, budget)
    return first | nest(**{name: _engine(later[name], settings, budget) for name in later})


def _engine(old: State, settings: Description, budget: int | None) -> State:
    if not old:
        return {}
    state = _without(old, "units") | nest(model=nest(units=part(old, "units")))
    if settings["gnn"] == "rivalry":  # It changed about one prediction in a thousand.
        state = _without(state, "model.gnn")
    if "model.readout.gate.weights" in old and settings["readout"]["name"] == "learned":
        # The cosine has become the seventh column of the mix, and its last has gone.
        gate, mix = (old[f"model.readout.{name}.weights"].astype("f4") for name in ("gate", "mix"))
        state = _without(state, "model.readout")
        state["model.mix"] = np.append(np.insert(mix[:13], 6, 0), [0.5, 0.8, 0.25]).astype("f4")
        # The gate has become linear, and starts afresh. A private release's is LDA, as it was.
        if not gate[[0, 1, 2, 3, 5]].any():
            state["model.gate"] = np.append(gate, np.zeros(2, "f4"))

    # How the bank's codes are to be read was worked out from the budget.
    fixed = _without(part(old, "model"), "residuals"), part(old, "units")
    allowance = math.inf if budget is None else budget - sum(map(state_bytes, fixed)) - 16
    shape, width = old["shape"].tolist(), old["graph.covariance.factor"].shape[1]
    if part(old, "model.network"):
        coding, allowed = "entropy_coded", settings["entropy_coded"] and len(shape) > 1
        limit = 2**16 * math.prod(shape)
    else:
        coding, allowed = "anchored", settings["anchored"]
        standardised = settings["standardise"] and (len(shape) > 1 or "units.count" in old)
        limit = 2**14 * width if standardised else 2**16 * max(width, 64)
    if allowed and allowance < limit:
        state[f"bank.{coding}"] = np.zeros(0, np.uint8)
    return state


def _pruned(settings: Description) -> Description:
    """Without the settings that are gone."""
    spared = {f"rule_settings.{name}." for name in _users_rules(settings)}

    def kept(values: Description, path: str) -> Description:
        return {
            key: kept(value, f"{path}{key}.") if isinstance(value, dict) else value
            for key, value in values.items()
            if path + key not in REMOVED or path in spared
        }

    pruned = kept(settings, "")
    return pruned | {"rule_settings": {k: v for k, v in pruned["rule_settings"].items() if v}}


def _users_rules(settings: Description) -> set[str]:
    """Their names, which may also be those of built-in rules."""
    rules = settings.get("rules", []) + settings.get("extra_rules", [])
    return {rule.rpartition(":")[2] for rule in rules if ":" in rule}


def _without(state: State, *parts: str) -> State:
    prefixes = tuple(f"{name}." for name in parts)
    return {name: array for name, array in state.items() if not name.startswith(prefixes)}


def _over(base: Description, layer: Description) -> Description:
    nested = [key for key, value in base.items() if isinstance(value, dict) and key in layer]
    return base | layer | {key: _over(base[key], layer[key]) for key in nested}

"""What a table with roles should give, worked out by pandas alone: reindex, pad and slice."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

CALENDAR = {
    "quarter": lambda t: t.quarter,
    "month": lambda t: t.month,
    "week": lambda t: t.isocalendar().week,
    "day": lambda t: t.day,
    "dayofyear": lambda t: t.dayofyear,
    "weekday": lambda t: t.isoweekday(),
    "hour": lambda t: t.hour + 1,
    "minute": lambda t: t.minute + 1,
}

NULLS = {"id": 0, "note": ""}


@dataclass
class Case:
    frame: pd.DataFrame  # With the columns key and time.
    grid: pd.Index  # Every time that a row could have.
    features: list
    roles: dict
    nulls: str
    window: dict
    scale: str | None
    start: object  # Of validation, or None.
    normalize: bool = False
    zone: str | None = None  # If so, the files have the times on its clock, with no zone.

    def named(self, role, coded):
        names = {**self.roles, "features": self.features}[role]
        if role == "features":
            names = list(dict.fromkeys([*names, *self.roles["future_features"]]))
        return [name for name in names if (name in self.roles["categorical"]) == coded]


def mix(word):
    """SplitMix64's finaliser."""
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        word = (word ^ word >> shift) * factor % 2**64
    return word ^ word >> 31


def bucket(number, buckets):
    """As docs/contributing.md states it."""
    return (mix(0x9E3779B97F4A7C15 ^ mix(int(number) % 2**64)) >> 24) * buckets >> 40


def codes_of(case, frame, training):
    """For each categorical column, a dict from its values to their codes."""
    roles, codes = case.roles, {}
    for name in roles["categorical"]:
        if buckets := roles["hashed"].get(name):
            codes[name] = {value: bucket(value, buckets) + 1 for value in frame[name].dropna()}
            continue
        owner = roles["same_codes"].get(name, name)
        sharing = [n for n in roles["categorical"] if roles["same_codes"].get(n, n) == owner]
        groups = training.groupby("key").first()
        cells = [(groups if n in roles["static_features"] else training)[n] for n in sharing]
        counts = pd.concat(cells).value_counts()
        known = sorted(counts.index[counts >= roles["min_count"]])
        codes[name] = {value: code for code, value in enumerate(known, 1)}
    return codes


def normalization(case, frame, training):
    """The mean and deviation of each numeric feature."""
    if not case.normalize:
        return {}
    numbers, statics = case.named("features", False), case.named("static_features", False)
    filled = frame.groupby("key")[numbers].ffill() if case.nulls == "ffill" else frame
    columns = {name: filled[name][training.index] for name in numbers}
    columns |= {name: training.groupby("key")[name].first() for name in statics}
    known = {name: values.dropna().astype(float) for name, values in columns.items()}
    return {name: (v.mean(), v.std(ddof=0) or 1) for name, v in known.items() if len(v)}


def moments(values):
    values = values.dropna().astype(float)
    if values.empty:
        return None
    constant = values.nunique() == 1
    return values.mean(), (abs(values.iloc[0]) or 1) if constant else values.std(ddof=0)


def stored_rows(case):
    frame, labels = case.frame.sort_values("time"), case.roles["labels"]
    ahead = case.roles["future_features"]
    past = [name for name in case.features if name not in ahead]
    labelled = frame[labels].notna().any(axis=1)
    frame = frame.assign(_stored=True, _labelled=labelled)
    frame["_seen"] = labelled | frame[past].notna().any(axis=1) | (not past)
    if case.nulls == "skip":
        numbers = [name for name in case.named("features", False) if name not in labels]
        lost = frame[[n for n in numbers if n in ahead]].isna().any(axis=1)
        lost |= frame["_seen"] & frame[[n for n in numbers if n in past]].isna().any(axis=1)
        frame = frame[~lost]
    return frame


def windows(case, valid):
    """Each window's arrays, by its key and the time of its last target."""
    frame, roles = stored_rows(case), case.roles
    training = frame if case.start is None else frame[frame.time < case.start]
    values, standard = codes_of(case, frame, training), normalization(case, frame, training)
    length, stride, horizon, targets, least = case.window.values()
    found = {}
    for key, group in frame.groupby("key"):
        rows = on_grid(case, group, values, length)
        own = training[training.key == key]
        ends = range(max(least, horizon == 0) - 1, len(rows) - length - horizon - targets + 1)
        for end in (end for end in ends if (end + 1 - length) % stride == 0):
            span = rows.iloc[end + 1 : end + length + horizon + targets]
            last = span.iloc[-targets:]
            if not last["_labelled"].any():
                continue
            if case.start is not None:
                held_out = last.time >= case.start
                if held_out.any() != valid or held_out.any() != held_out.all():
                    continue
            history = span.iloc[: length - (horizon == 0)]
            scales = {
                label: (case.scale == "key" and moments(own[label]))
                or (case.scale and (moments(history[label]) or moments(training[label])))
                or (0, 1)
                for label in roles["labels"]
            }
            found[key, last.time.iloc[-1]] = arrays(case, span, rows.iloc[length], scales, standard)
    return found


def on_grid(case, group, values, padding):
    """A group's rows with its missing periods, its codes, and `padding` empty rows ahead."""
    rows = group.set_index("time", drop=False)
    if case.roles["every"]:
        rows = rows.reindex(case.grid[(case.grid >= rows.index[0]) & (case.grid <= rows.index[-1])])
        rows["time"] = rows.index
    for name in case.named("features", False):
        rows[f"x {name}"] = rows[name].ffill() if case.nulls == "ffill" else rows[name]
    for name, codes in values.items():
        rows[name] = rows[name].map(codes)
    for part in case.roles["calendar"]:
        rows[f"_{part}"] = [CALENDAR[part](time) for time in rows.index]
    rows = rows.reset_index(drop=True).reindex(range(-padding, len(rows)))
    flags = ["_stored", "_labelled", "_seen"]
    return rows.assign(**{flag: rows[flag].eq(True) for flag in flags})


def arrays(case, span, first, scales, standard):
    length, targets = case.window["length"], case.window["targets"]
    labels, weight = case.roles["labels"], case.roles["weight"]
    calendar = [f"_{part}" for part in case.roles["calendar"]]
    past, future, last = span.iloc[:length], span.iloc[length:], span.iloc[-targets:]
    center, scale = np.array([scales[label] for label in labels], float).T

    def numbers(rows, role):
        names = case.named(role, False)
        known = standard | (scales if case.scale else {})
        shift, size = np.array([known.get(n, (0, 1)) for n in names], float).reshape(-1, 2).T
        return np.nan_to_num((rows[[f"x {n}" for n in names]].to_numpy(float) - shift) / size)

    def codes(rows, names):
        return np.nan_to_num(rows[names].to_numpy(float))

    statics = case.named("static_features", False)
    shift, size = np.array([standard.get(n, (0, 1)) for n in statics], float).reshape(-1, 2).T
    past_labels = [f"x {name}" for name in case.named("features", False) if name in labels]
    stored = past.iloc[-1]
    return {
        "columns": {n: stored[n] if stored["_stored"] else NULLS[n] for n in case.roles["columns"]},
        "x": numbers(past, "features"),
        "cat": codes(past, case.named("features", True) + calendar),
        "mask": (past["_seen"] & past[past_labels].notna().all(axis=1)).to_numpy(),
        "future_x": numbers(future, "future_features"),
        "future_cat": codes(future, case.named("future_features", True) + calendar),
        "future_mask": future["_stored"].to_numpy(),
        "static_x": (codes(first, statics) - shift) / size,
        "static_cat": codes(first, case.named("static_features", True)),
        "y": np.nan_to_num((last[labels].to_numpy(float) - center) / scale),
        "y_mask": last[labels].notna().to_numpy(),
        "weight": np.where(last["_labelled"], last[weight] if weight else 1, 0),
        "center": center,
        "scale": scale,
    }

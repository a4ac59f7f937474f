-- Format 3. docs/storage.md describes it. A column that a rule declares is added to its table.
-- Run on a file of format 1, this adds what that lacks.
-- `graph.terms.*` has, in Rice's code, the steps between `terms`, their `degrees`, the steps between
-- their `labels`, their `counts` and the labels' `sizes`, and the `spellings` of those in `spelt`.
-- `model.gate` and `model.mix` follow the columns of prediction/mix.py, with users' evidence last.
-- `bank.bulk` has the first id of the latest large batch, and the id after its last.
-- A label's own node has its description as `text` and `vector`.
-- In a later kind of input, columns that refer to nodes hold ids before they are raised, and `label`
-- counts through that kind's own `labels.json`. An empty array such as `kinds.text` names the first.
-- A user's `description` lists under `marks` the built-in categories that the rows' marks cover.
PRAGMA application_id = 1397571889;  -- "SMA1"
PRAGMA user_version = 3;

CREATE TABLE IF NOT EXISTS memories (
    id INTEGER PRIMARY KEY,
    owner TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE IF NOT EXISTS arrays (
    memory INTEGER NOT NULL REFERENCES memories,
    name TEXT NOT NULL,
    type TEXT NOT NULL,
    shape TEXT NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (memory, name)
);

CREATE TABLE IF NOT EXISTS episodes (
    memory INTEGER NOT NULL REFERENCES memories,
    id INTEGER NOT NULL,
    learned_at INTEGER,
    source TEXT,
    label DEFAULT 0,
    concept DEFAULT 0,
    uses DEFAULT 0,
    surprise DEFAULT 0,
    pinned DEFAULT 0,
    text_bytes DEFAULT 0,
    bits DEFAULT 0,
    scale DEFAULT 0,
    "offset" DEFAULT 0,
    text TEXT,
    vector BLOB,
    UNIQUE (memory, id)
);

CREATE TABLE IF NOT EXISTS nodes (
    memory INTEGER NOT NULL REFERENCES memories,
    id INTEGER NOT NULL,
    valid_from INTEGER,
    valid_until INTEGER,
    kind DEFAULT 0,
    label DEFAULT 0,
    count DEFAULT 0,
    spread DEFAULT 0,
    bits DEFAULT 0,
    scale DEFAULT 0,
    text TEXT,
    vector BLOB,
    UNIQUE (memory, id)
);

CREATE TABLE IF NOT EXISTS edges (
    memory INTEGER NOT NULL REFERENCES memories,
    id INTEGER NOT NULL,
    valid_from INTEGER,
    valid_until INTEGER,
    kind DEFAULT 0,
    source DEFAULT 0,
    target DEFAULT 0,
    weight DEFAULT 0,
    UNIQUE (memory, id)
);

CREATE TABLE IF NOT EXISTS residuals (
    memory INTEGER NOT NULL REFERENCES memories,
    id INTEGER NOT NULL,
    concept DEFAULT 0,
    bits DEFAULT 0,
    scale DEFAULT 0,
    vector BLOB,
    UNIQUE (memory, id)
);

CREATE TABLE IF NOT EXISTS settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS consents (
    user TEXT NOT NULL,
    category TEXT NOT NULL,
    given INTEGER NOT NULL,
    time REAL NOT NULL,
    PRIMARY KEY (user, category)
);

CREATE TABLE IF NOT EXISTS audit (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    user TEXT,
    action TEXT NOT NULL,
    items TEXT NOT NULL,
    reason TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS audit_by_user ON audit (user);

CREATE TABLE IF NOT EXISTS uses (
    memory INTEGER,
    turn INTEGER,
    count INTEGER NOT NULL,
    PRIMARY KEY (memory, turn)
);

CREATE TABLE IF NOT EXISTS contexts (
    memory INTEGER PRIMARY KEY,
    last_node INTEGER NOT NULL,
    items TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS erasures (
    user TEXT NOT NULL,
    place INTEGER NOT NULL,
    words INTEGER,
    time REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS erasures_by_user ON erasures (user);

CREATE TABLE IF NOT EXISTS checksums (
    name TEXT,
    part,
    block INTEGER,
    total INTEGER NOT NULL,
    PRIMARY KEY (name, part, block)
) WITHOUT ROWID;

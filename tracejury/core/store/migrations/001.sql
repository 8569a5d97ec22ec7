CREATE TABLE sets (
    name TEXT PRIMARY KEY,
    experiment TEXT -- what made it, for steered and intervened traces
);

CREATE TABLE groups (
    key INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    split TEXT NOT NULL
);

-- The narrow columns stand apart from the text, so that selecting a million traces reads little.
CREATE TABLE traces (
    key INTEGER PRIMARY KEY,
    set_name TEXT NOT NULL REFERENCES sets,
    id TEXT NOT NULL,
    group_key INTEGER NOT NULL REFERENCES groups,
    model TEXT,
    revision TEXT,
    condition TEXT,
    parent TEXT,
    finish TEXT,
    metadata TEXT NOT NULL,
    has_reasoning INTEGER NOT NULL,
    has_answer INTEGER NOT NULL,
    UNIQUE (id, set_name)
);
CREATE INDEX traces_by_set ON traces (set_name);

CREATE TABLE texts (
    trace INTEGER PRIMARY KEY REFERENCES traces,
    prompt TEXT NOT NULL,
    system TEXT NOT NULL,
    reasoning TEXT NOT NULL,
    answer TEXT NOT NULL,
    lists TEXT -- JSON: messages, tools, tool calls and token ids
);

CREATE TABLE rubrics (
    key INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    number INTEGER NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    content TEXT NOT NULL,
    UNIQUE (name, number)
);

-- Approvals that labels given under one meaning of a question hold under another.
CREATE TABLE carries (
    rubric TEXT NOT NULL,
    question TEXT NOT NULL,
    old_meaning TEXT NOT NULL,
    new_meaning TEXT NOT NULL,
    PRIMARY KEY (rubric, question, new_meaning, old_meaning)
) WITHOUT ROWID;

CREATE TABLE raters (
    key INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    version INTEGER NOT NULL,
    fingerprint TEXT NOT NULL, -- JSON; empty for people and for imported judges
    current INTEGER NOT NULL,
    UNIQUE (name, fingerprint)
);

CREATE TABLE batches (
    key INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    rubric INTEGER NOT NULL REFERENCES rubrics,
    seed INTEGER NOT NULL,
    method TEXT NOT NULL,
    blind INTEGER NOT NULL,
    purpose TEXT NOT NULL,
    size INTEGER NOT NULL
);

CREATE TABLE members (
    batch INTEGER NOT NULL REFERENCES batches,
    trace INTEGER NOT NULL REFERENCES traces,
    stratum TEXT NOT NULL,
    probability REAL NOT NULL,
    position INTEGER,
    PRIMARY KEY (batch, trace)
) WITHOUT ROWID;
CREATE INDEX queues ON members (batch, position) WHERE position IS NOT NULL;

CREATE TABLE labels (
    key INTEGER PRIMARY KEY,
    trace INTEGER NOT NULL REFERENCES traces,
    rubric INTEGER NOT NULL REFERENCES rubrics,
    question TEXT NOT NULL,
    rater INTEGER NOT NULL REFERENCES raters,
    sample INTEGER NOT NULL,
    stage TEXT NOT NULL,
    origin TEXT NOT NULL,
    batch INTEGER REFERENCES batches,
    status TEXT NOT NULL,
    label TEXT,
    probability REAL,
    detail TEXT, -- JSON: probabilities, spans, unplaced evidence and the rationale
    seconds REAL,
    created REAL NOT NULL,
    CHECK ((status = 'ok') = (label IS NOT NULL))
);
CREATE INDEX labels_by_trace ON labels (trace);

CREATE TRIGGER labels_stay BEFORE DELETE ON labels
BEGIN SELECT RAISE(ABORT, 'labels are append-only'); END;
CREATE TRIGGER labels_hold BEFORE UPDATE ON labels
BEGIN SELECT RAISE(ABORT, 'labels are append-only'); END;

-- Which label stands in each slot. Its primary key makes "exactly one current label" a fact.
CREATE TABLE current_labels (
    rubric INTEGER NOT NULL,
    question TEXT NOT NULL,
    rater INTEGER NOT NULL,
    sample INTEGER NOT NULL,
    stage TEXT NOT NULL,
    trace INTEGER NOT NULL,
    label INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    PRIMARY KEY (rubric, question, rater, sample, stage, trace)
) WITHOUT ROWID;

CREATE TRIGGER labels_supersede AFTER INSERT ON labels
BEGIN
    INSERT INTO current_labels
    VALUES (new.rubric, new.question, new.rater, new.sample, new.stage, new.trace, new.key,
            new.status NOT IN ('ok', 'unsure'))
    ON CONFLICT DO UPDATE SET label = excluded.label, failed = excluded.failed
    WHERE failed OR NOT excluded.failed; -- a failure never supersedes a success
END;

-- Running counts of `current_labels`, so that `status` need not read millions of them.
CREATE TABLE tallies (
    rubric INTEGER NOT NULL,
    rater INTEGER NOT NULL,
    labels INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    PRIMARY KEY (rubric, rater)
) WITHOUT ROWID;

CREATE TRIGGER tallies_grow AFTER INSERT ON current_labels
BEGIN
    INSERT INTO tallies VALUES (new.rubric, new.rater, NOT new.failed, new.failed)
    ON CONFLICT DO UPDATE SET labels = labels + excluded.labels, failed = failed + excluded.failed;
END;

CREATE TRIGGER tallies_shift AFTER UPDATE ON current_labels WHEN new.failed != old.failed
BEGIN
    UPDATE tallies
    SET labels = labels + old.failed - new.failed, failed = failed + new.failed - old.failed
    WHERE rubric = new.rubric AND rater = new.rater;
END;

-- The label files that were imported, so that repeating one cannot undo a later correction.
CREATE TABLE imports (hash TEXT PRIMARY KEY) WITHOUT ROWID;

-- Every reply of a model, with what it cost. The valid ones are the cache.
CREATE TABLE calls (
    key INTEGER PRIMARY KEY,
    request TEXT NOT NULL, -- the hash of the request, the model's fingerprint and the sample
    model TEXT NOT NULL,
    valid INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost REAL,
    created REAL NOT NULL,
    reply TEXT NOT NULL
);
CREATE INDEX cache ON calls (request);

-- Running totals of `calls`. The cost is NULL while no call of the model has one.
CREATE TABLE usage (
    model TEXT PRIMARY KEY,
    calls INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost REAL
) WITHOUT ROWID;

CREATE TRIGGER usage_grows AFTER INSERT ON calls
BEGIN
    INSERT INTO usage VALUES (new.model, 1, new.input_tokens, new.output_tokens, new.cost)
    ON CONFLICT DO UPDATE SET
        calls = calls + 1,
        input_tokens = input_tokens + excluded.input_tokens,
        output_tokens = output_tokens + excluded.output_tokens,
        cost = coalesce(cost + excluded.cost, cost, excluded.cost);
END;

-- Requests on their way through a batch API. `model` is the hash of a fingerprint.
CREATE TABLE outbox (
    model TEXT NOT NULL,
    key TEXT NOT NULL,
    job TEXT,
    attempts INTEGER NOT NULL DEFAULT 0,
    collected INTEGER NOT NULL DEFAULT 0,
    reply TEXT,
    request TEXT NOT NULL,
    PRIMARY KEY (model, key)
);

CREATE TABLE outbox_jobs (
    job TEXT PRIMARY KEY,
    model TEXT NOT NULL,
    remote_id TEXT
);

-- Names in Argilla end in a random token, so that workspaces can share a server.
CREATE TABLE argilla_workspace (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    name TEXT NOT NULL
);

CREATE TABLE argilla_datasets (
    batch INTEGER NOT NULL REFERENCES batches,
    with_judges INTEGER NOT NULL,
    name TEXT NOT NULL,
    opened REAL, -- when it first existed, by the server's clock
    PRIMARY KEY (batch, with_judges)
);

-- Each version of a response that was pulled, and the labels that stand for it.
CREATE TABLE argilla_answers (
    response TEXT NOT NULL,
    version TEXT NOT NULL,
    question TEXT NOT NULL,
    given REAL NOT NULL, -- by this machine's clock
    label INTEGER REFERENCES labels,
    PRIMARY KEY (response, version, question)
) WITHOUT ROWID;
CREATE INDEX argilla_answers_by_label ON argilla_answers (label);

-- Cases where a reviewer found a question of the rubric unclear.
CREATE TABLE flags (
    trace INTEGER NOT NULL REFERENCES traces,
    rubric INTEGER NOT NULL REFERENCES rubrics,
    question TEXT NOT NULL,
    rater INTEGER NOT NULL REFERENCES raters,
    comment TEXT NOT NULL,
    created REAL NOT NULL,
    UNIQUE (trace, rubric, question, rater, comment)
);

-- Personal links to the review page, by the hash of their token.
CREATE TABLE links (
    hash TEXT PRIMARY KEY,
    rater INTEGER NOT NULL REFERENCES raters,
    lead INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE page (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    host TEXT NOT NULL,
    port INTEGER NOT NULL
);

CREATE TABLE overlaps (
    batch INTEGER PRIMARY KEY REFERENCES batches,
    answers REAL NOT NULL
);

-- The trace that each person has open, so that people who work at once get different ones.
CREATE TABLE claims (
    batch INTEGER NOT NULL REFERENCES batches,
    rater INTEGER NOT NULL REFERENCES raters,
    trace INTEGER REFERENCES traces,
    until REAL NOT NULL,
    PRIMARY KEY (batch, rater)
) WITHOUT ROWID;

-- Who was shown others' answers on which trace. After that, their own is not blind.
CREATE TABLE sightings (
    rubric TEXT NOT NULL,
    rater INTEGER NOT NULL REFERENCES raters,
    trace INTEGER NOT NULL REFERENCES traces,
    sight TEXT NOT NULL,
    created REAL NOT NULL,
    PRIMARY KEY (rubric, rater, trace, sight)
) WITHOUT ROWID;

-- Labels at stage "assisted" that are a lead's decision: they settle gold, and measure no judge.
CREATE TABLE assisted_rulings (label INTEGER PRIMARY KEY REFERENCES labels);

-- What a batch of spans puts up for a check.
CREATE TABLE proposals (
    batch INTEGER NOT NULL REFERENCES batches,
    trace INTEGER NOT NULL REFERENCES traces,
    question TEXT NOT NULL,
    label TEXT NOT NULL,
    spans TEXT NOT NULL, -- JSON: the start and end of each
    PRIMARY KEY (batch, trace, question)
) WITHOUT ROWID;

CREATE INDEX labels_by_batch ON labels (batch, trace, rater, stage, status) WHERE batch IS NOT NULL;

-- The cut that turns a judge's probabilities into labels. The newest stands; NULL lifts it.
CREATE TABLE thresholds (
    key INTEGER PRIMARY KEY,
    rubric INTEGER NOT NULL REFERENCES rubrics,
    question TEXT NOT NULL,
    rater INTEGER NOT NULL REFERENCES raters,
    value REAL,
    reference TEXT NOT NULL, -- whose labels it was fitted to
    n INTEGER NOT NULL,
    created REAL NOT NULL
);

-- Each time that test groups were scored, or their errors shown, while iterating on a rubric.
CREATE TABLE looks (
    key INTEGER PRIMARY KEY,
    rubric TEXT NOT NULL,
    what TEXT NOT NULL,
    created REAL NOT NULL
);

-- A column that is added to a live table is added to its `withdrawn_` twin too.

-- JSON: for each fold of groups, the threshold that the other folds give, or null for none.
ALTER TABLE thresholds ADD COLUMN by_fold TEXT;
ALTER TABLE withdrawn_thresholds ADD COLUMN by_fold TEXT;

-- JSON: what a random batch was drawn from, and what formed its strata.
ALTER TABLE batches ADD COLUMN plan TEXT;
ALTER TABLE withdrawn_batches ADD COLUMN plan TEXT;

-- Whether an annotator's link also reads traces outside the batches that it may answer.
ALTER TABLE links ADD COLUMN reads_all INTEGER NOT NULL DEFAULT 0;
ALTER TABLE withdrawn_links ADD COLUMN reads_all INTEGER NOT NULL DEFAULT 0;

-- The version's file as it was last seen, with its comments.
ALTER TABLE rubrics ADD COLUMN text TEXT;
ALTER TABLE withdrawn_rubrics ADD COLUMN text TEXT;

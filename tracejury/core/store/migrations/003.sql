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

-- Release 0.2.0 cut the middle out of long tool results, and said so in the rationale. Labels on
-- questions that read those results are stale. A pick-all's labels are on `QUESTION.LABEL`.
CREATE TEMP TABLE on_results AS
SELECT r.key AS rubric, q.key || '.' AS prefix
FROM (SELECT key, content FROM rubrics UNION ALL SELECT key, content FROM withdrawn_rubrics) r,
     json_each(r.content, '$.questions') q
WHERE json_extract(q.value, '$.reads') = 'transcript';
INSERT INTO unlocked (one) VALUES (1);
UPDATE labels AS l SET partly_read = 1
WHERE instr(detail, 'Shortened for the judge, who did not see')
AND EXISTS (SELECT 1 FROM on_results WHERE rubric = l.rubric AND instr(question || '.', prefix) = 1);
UPDATE withdrawn_labels AS l SET partly_read = 1
WHERE instr(detail, 'Shortened for the judge, who did not see')
AND EXISTS (SELECT 1 FROM on_results WHERE rubric = l.rubric AND instr(question || '.', prefix) = 1);
DELETE FROM unlocked;
DROP TABLE on_results;

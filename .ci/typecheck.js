// `tsc --checkJs --strict` on the page's scripts, except those in unchecked-scripts.txt.
// tsc's own `exclude` would not do, since it also checks whatever a script imports.

import { readFileSync } from "node:fs";

import ts from "typescript";

const unchecked = readFileSync(".ci/unchecked-scripts.txt", "utf8").trim().split("\n");
const all = ts.sys.readDirectory("tracejury", [".js"]);
const scripts = all.filter((name) => !unchecked.includes(name));
const program = ts.createProgram(scripts, {
  allowJs: true,
  checkJs: true,
  strict: true,
  noEmit: true,
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.Preserve,
  types: [],
});
const problems = scripts.flatMap((name) =>
  ts.getPreEmitDiagnostics(program, program.getSourceFile(name)),
);

console.log(ts.formatDiagnostics(problems, ts.createCompilerHost({})).trim());
console.log(`Type errors in ${scripts.length} checked scripts: ${problems.length}`);
process.exitCode = problems.length ? 1 : 0;

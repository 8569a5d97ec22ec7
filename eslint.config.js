import { readFileSync } from "node:fs";

import js from "@eslint/js";
import globals from "globals";

const unchecked = readFileSync(".ci/unchecked-scripts.txt", "utf8").trim().split("\n");

export default [
  { ignores: [".venv/", "dist/", "tracejury-demo/", ...unchecked] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["tracejury/**"], languageOptions: { globals: globals.browser } },
  { files: [".ci/**"], languageOptions: { globals: globals.node } },
];

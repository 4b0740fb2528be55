// ESLint settings for all the project's JavaScript. scripts/test runs ESLint from the project root.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ["kernels/**"],
    languageOptions: { sourceType: "commonjs" },
  },
];

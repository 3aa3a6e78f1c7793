import js from "@eslint/js";

export default [
  { ignores: ["uplot"] },
  js.configs.recommended,
  {
    files: ["*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      // The files share their top-level names, which tsc checks.
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      eqeqeq: ["error", "smart"],
      "max-len": ["error", 120],
      "prefer-const": "error",
    },
  },
];

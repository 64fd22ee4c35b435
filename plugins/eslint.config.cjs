module.exports = [
  { ignores: ["**/generated/", "**/target/"] },
  require("@eslint/js").configs.recommended,
  { languageOptions: { globals: { console: "readonly", URL: "readonly" } } },
];

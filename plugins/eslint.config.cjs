module.exports = [
  { ignores: ["**/generated/", "**/target/"] },
  require("@eslint/js").configs.recommended,
  { languageOptions: { globals: { console: "readonly", URL: "readonly" } } },
  {
    files: ["**/guest/fetch.js"],
    languageOptions: {
      globals: { TextDecoder: "readonly", TextEncoder: "readonly", URLSearchParams: "readonly" },
    },
  },
  {
    files: ["**/listen/page.js"],
    languageOptions: {
      globals: Object.fromEntries(
        "AbortSignal DOMParser document fetch getSelection location setInterval"
          .split(" ")
          .map((name) => [name, "readonly"]),
      ),
    },
  },
];

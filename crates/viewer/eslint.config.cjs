// `cargo xtask page` installs the linter, and puts it on NODE_PATH.
const { recommended } = require("@eslint/js").configs;

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "write", "setHTMLUnsafe", "srcdoc"];

module.exports = [
  {
    files: ["page/*.js"],
    rules: {
      ...recommended.rules,
      // The type checker knows the browser's globals.
      "no-undef": "off",
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-restricted-properties": [
        "error",
        ...markup.map((property) => ({ property, message: "Text from a trace has to stay text." })),
      ],
    },
  },
];

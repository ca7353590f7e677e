//! The page as one document. An import map holds its modules, so they need no bundler and no server.

use std::io;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Map, json};

macro_rules! modules {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const MODULES: &[(&str, &str)] = &modules!(
    "answers.js" "chart.js" "details.js" "dom.js" "flame.js" "format.js" "main.js" "memory.js"
    "paint.js" "source.js" "state.js" "table.js" "timeline.js"
);
const STYLE: &str = include_str!("../page/style.css");

/// What would end a URL or a script, or be changed in one.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'#').add(b'?').add(b'<');

/// 128 random bits, as text.
pub fn secret() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// `data` is the JSON that stands in for a server. The policy lets the page run its own code alone,
/// and ask nothing of anyone but that server.
pub fn document(data: Option<&str>) -> io::Result<String> {
    let imports = MODULES.iter().map(|(name, source)| {
        let url =
            format!("data:text/javascript;charset=utf-8,{}", utf8_percent_encode(source, ESCAPED));
        (format!("page/{name}"), url.into())
    });
    let (map, nonce) = (json!({"imports": imports.collect::<Map<_, _>>()}), secret()?);
    let connect = if data.is_some() { "'none'" } else { "'self'" };
    // In JSON a `<` can only be in a string, where this spelling cannot close the element.
    let data = data.unwrap_or("null").replace('<', "\\u003c");
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>acceltrace</title>
<link rel="icon" href="data:,">
<style nonce="{nonce}">{STYLE}</style>
<script type="importmap" nonce="{nonce}">{map}</script>
<script type="module" nonce="{nonce}">import "page/main.js";</script>
<body>
<noscript>This report needs JavaScript.</noscript>
<script type="application/json" id="data">{data}</script>
</html>
"#
    ))
}

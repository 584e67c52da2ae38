//! Escapes untrusted text for each output format.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::util::text;

/// Removes the characters that XML forbids, and the marks that would reorder the text around them.
pub fn visible(text: &str) -> String {
    let is_hidden = |c| text::is_bidi_control(c) || matches!(c, '\u{fffe}' | '\u{ffff}');
    text::printable(&text.replace("\r\n", "\n").replace('\r', "\n")).replace(is_hidden, "")
}

/// Returns the [`visible`] text with each run of white space as one space.
pub fn one_line(text: &str) -> String {
    Vec::from_iter(visible(text).split_whitespace()).join(" ")
}

/// Escapes an XML element's content, or after [`one_line`] an attribute's value.
pub fn xml(text: &str) -> String {
    visible(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// Escapes text for CommonMark and GitHub's extensions. It is not safe at the start of a line.
pub fn markdown(text: &str) -> String {
    let text = one_line(text);
    let mut escaped = String::new();
    for (index, character) in text.char_indices() {
        let before = &text[..index];
        let after = &text[index + character.len_utf8()..];
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            _ if is_markup(before, character, after) => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Escapes the address of a Markdown link, which may stand in a table.
pub fn link_target(address: &str) -> String {
    const MARKUP: &AsciiSet = &CONTROLS
        .add(b' ')
        .add(b'(')
        .add(b')')
        .add(b'<')
        .add(b'>')
        .add(b'|')
        .add(b'\\')
        .add(b'"');
    utf8_percent_encode(address, MARKUP).to_string()
}

/// Whether Markdown would give `character` a meaning when it stands between `before` and `after`.
fn is_markup(before: &str, character: char, after: &str) -> bool {
    match character {
        '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '$' | '{' | '}' => true,
        '_' => {
            !before.ends_with(char::is_alphanumeric) || !after.starts_with(char::is_alphanumeric)
        }
        // GitHub turns a bare URL into a link, and would then show the backslashes inside it.
        ':' => after.starts_with("//"),
        '.' => before.ends_with("www"),
        _ => false,
    }
}

/// Puts an apostrophe before anything that a spreadsheet would take for a formula.
pub fn spreadsheet(text: &str) -> String {
    // Where the decimal sign is a comma, Excel starts a new cell at each semicolon, even in quotes.
    let line = one_line(text);
    Vec::from_iter(line.split(';').map(disarm_formula)).join(";")
}

fn disarm_formula(field: &str) -> String {
    let is_negative_number = field
        .strip_prefix('-')
        .is_some_and(|rest| rest.chars().all(|c| c.is_ascii_digit() || c == '.'));
    let start = field.trim_start_matches([' ', '"']);
    if start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && !is_negative_number {
        format!("'{field}")
    } else {
        field.to_owned()
    }
}

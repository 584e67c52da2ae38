//! Masks private text in what knowngood prints or stores. Secrets from environment variables and
//! URLs are always masked. Text that may be published also loses the hosts of the user's package
//! indexes and the home folder.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use url::Url;

use super::names::SHORTEST_UNMISTAKABLE;
use super::secrets::find_secrets;
use super::urls::{MASK, URL, URL_MASK, mask_in_url, pattern};

/// The shortest start or end of a token that is masked by itself. Programs shorten a long value to
/// its ends, as pytest does to 12 and 13 characters, and a log may be cut inside one.
const SHORTEST_END: usize = 10;

/// Matches an `Authorization` header, and captures what comes before its secret.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"((?i-u:authorization)["']?: *["']?(?i-u:basic|bearer|token) +)[A-Za-z0-9._~+/=-]+"#)
});

/// The secrets, index hosts and home folders that must not be shown.
#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<String>,
    index_hosts: BTreeSet<String>,
    homes: Vec<String>,
}

impl Redactor {
    /// Collects what to mask from this process's environment and home folder, the `env` of the
    /// matrix file, and the URLs of the package indexes.
    pub fn new(matrix_variables: &[(String, String)], indexes: &[Url]) -> Self {
        let mut variables = Vec::new();
        for (name, value) in std::env::vars_os() {
            variables.push((name.display().to_string(), value.display().to_string()));
        }
        variables.extend_from_slice(matrix_variables);

        let mut homes = Vec::new();
        if let Some(home) = dirs::home_dir() {
            homes.push(home.display().to_string());
            if let Ok(real_home) = dunce::canonicalize(home) {
                homes.push(real_home.display().to_string());
            }
        }
        Self::from_parts(&variables, indexes, &homes)
    }

    fn from_parts(variables: &[(String, String)], indexes: &[Url], homes: &[String]) -> Self {
        let hosts = indexes.iter().filter_map(Url::host_str);
        Self {
            secrets: find_secrets(variables, indexes),
            index_hosts: hosts.map(str::to_owned).collect(),
            homes: homes
                .iter()
                .map(|home| home.trim_end_matches(['/', '\\']).to_owned())
                .filter(|home| !home.is_empty())
                .collect(),
        }
    }

    /// Masks the secrets in a text. Everything that is shown goes through this, on a terminal too.
    pub fn mask_secrets(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in &self.secrets {
            let is_unmistakable = secret.len() >= SHORTEST_UNMISTAKABLE;
            text = replace_where(text, secret, MASK, |before, after| {
                is_unmistakable || !(before.is_alphanumeric() || after.is_alphanumeric())
            });
        }
        for token in self.secrets.iter().filter(|secret| is_long_token(secret)) {
            mask_starts(&mut text, token);
            mask_ends(&mut text, token);
        }
        let text = URL.replace_all(&text, |found: &Captures| mask_in_url(&found[0]));
        HEADER
            .replace_all(&text, format!("${{1}}{MASK}"))
            .into_owned()
    }

    /// Whether some bytes hold a secret that is too long to be there by chance.
    pub fn has_secret(&self, bytes: &[u8]) -> bool {
        self.secrets.iter().any(|secret| {
            secret.len() >= SHORTEST_UNMISTAKABLE
                && memchr::memmem::find(bytes, secret.as_bytes()).is_some()
        })
    }

    /// Masks the secrets, the indexes and the home folder in a text that is stored and so may be
    /// published.
    pub fn for_publishing(&self, text: &str) -> String {
        let text = self.mask_secrets(text);
        let mut text = URL
            .replace_all(&text, |found: &Captures| self.mask_index_url(&found[0]))
            .into_owned();
        // A DNS or TLS error names the host without a URL. A host with no dot may be an ordinary
        // word.
        for host in self.index_hosts.iter().filter(|host| host.contains('.')) {
            text = replace_where(text, host, URL_MASK, |before, after| {
                !continues_name(before) && !continues_name(after)
            });
        }
        for home in &self.homes {
            // `/root` may be the end of any path, but `/home/alice` names its owner wherever it
            // stands.
            let names_its_owner = home.matches(['/', '\\']).count() > 1;
            text = replace_where(text, home, "~", |before, after| {
                !continues_name(after) && (names_its_owner || !continues_name(before))
            });
        }
        text
    }

    /// Returns the mask if a URL is on an index's host, and else the URL.
    fn mask_index_url(&self, text: &str) -> String {
        if let Ok(url) = Url::parse(text)
            && let Some(host) = url.host_str()
            && self.index_hosts.contains(host)
        {
            return URL_MASK.to_owned();
        }
        text.to_owned()
    }
}

fn continues_name(character: char) -> bool {
    character.is_alphanumeric() || "_-".contains(character)
}

/// Whether a fragment from a secret's start or end should be masked too. URLs and paths are left
/// out, because harmless text starts and ends as they do.
fn is_long_token(secret: &str) -> bool {
    secret.len() >= 2 * SHORTEST_END
        && secret.chars().all(|c| c.is_ascii_graphic() && c != ':')
        && !secret.starts_with(['/', '-'])
}

/// Masks each prefix of `token` in the text that is at least [`SHORTEST_END`] long.
fn mask_starts(text: &mut String, token: &str) {
    let matches = text.match_indices(&token[..SHORTEST_END]);
    let starts: Vec<usize> = matches.map(|(start, _)| start).collect();
    for start in starts.into_iter().rev() {
        let length = shared_length(text[start..].bytes(), token.bytes());
        text.replace_range(start..start + length, MASK);
    }
}

/// Masks each suffix of `token` in the text that is at least [`SHORTEST_END`] long.
fn mask_ends(text: &mut String, token: &str) {
    let ending = &token[token.len() - SHORTEST_END..];
    let mut unsearched = text.len();
    while let Some(found) = text[..unsearched].rfind(ending) {
        let end = found + SHORTEST_END;
        let start = end - shared_length(text[..end].bytes().rev(), token.bytes().rev());
        text.replace_range(start..end, MASK);
        unsearched = start;
    }
}

/// Returns how many bytes two sequences share at their start.
fn shared_length(a: impl Iterator<Item = u8>, b: impl Iterator<Item = u8>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

/// Replaces each `wanted` for which `accepts` holds of the characters before and after it.
/// At either end of the text, that character is a space.
fn replace_where(
    text: String,
    wanted: &str,
    mask: &str,
    accepts: impl Fn(char, char) -> bool,
) -> String {
    let mut clean = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(wanted) {
        let end = start + wanted.len();
        let before = text[..start].chars().next_back().unwrap_or(' ');
        let after = text[end..].chars().next().unwrap_or(' ');
        if accepts(before, after) {
            clean += &text[done..start];
            clean += mask;
            done = end;
        }
    }
    if done == 0 {
        return text;
    }
    clean + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor(variables: &[(&str, &str)]) -> Redactor {
        let variables: Vec<_> = variables
            .iter()
            .map(|(name, value)| ((*name).to_owned(), (*value).to_owned()))
            .collect();
        let indexes = [Url::parse("https://me:in-pip.conf@pypi.corp.test/simple").unwrap()];
        Redactor::from_parts(&variables, &indexes, &["/home/li/".into(), "/root".into()])
    }

    #[test]
    fn values_are_masked_and_ordinary_words_stay() {
        let redactor = redactor(&[
            ("A_TOKEN", "hf_abc/def+1"),
            ("B_KEY", "-----BEGIN-----\nc2VjcmV0IGxpbmU=\n"),
            ("PIN_PASS", "1234"),
            ("USE_AUTH_TOKEN", "True"),
            ("MAX_TOKENS", "4096"),
            ("CACHE_KEY", "cuda"),
            ("HF_TOKEN", "hf_0123456789abcdefghijklmnopqrstuvwx"),
            ("DB_PW", "a\\b'c\"d"),
            ("https_proxy", "bob:of-the-proxy@proxy.test:3128"),
            ("CONNECTION", "Server=db;Password=of-the-db;"),
            ("DATABASE_URL", "postgres://app:s3cret-word@db.test/x"),
        ]);
        for (text, masked) in [
            ("xhf_abc/def+1y hf_abc%2Fdef%2B1", "x***y ***"),
            (
                "'hf_012345678...lmnopqrstuvwx' é hf_0123456789ab",
                "'***...***' é ***",
            ),
            (
                "'a\\\\b\\'c\"d' of-the-proxy of-the-db cuda 4096",
                "'***' *** *** cuda 4096",
            ),
            (
                "redis://:a9/b@h.test https://a.test:8080/x@v1",
                "redis://***@h.test https://a.test:8080/x@v1",
            ),
            ("> c2VjcmV0IGxpbmU=", "> ***"),
            (
                "pin 1234, 912345 elements, True",
                "pin ***, 912345 elements, True",
            ),
            (
                "wrong password s3cret-word or in-pip.conf",
                "wrong password *** or ***",
            ),
            (
                "(git+https://bob:p@ss@a.test/x@v1).",
                "(git+https://***@a.test/x@v1).",
            ),
            (
                "https://a.test/f?v=2&X-Amz-Signature=abc&token=def end",
                "https://a.test/f?v=2&X-Amz-Signature=***&token=*** end",
            ),
            (
                "extraheader = AUTHORIZATION: basic eC1hY2Nlc3M=",
                "extraheader = AUTHORIZATION: basic ***",
            ),
        ] {
            assert_eq!(redactor.mask_secrets(text), masked);
        }
    }

    #[test]
    fn published_text_names_no_index_and_no_home() {
        for (text, published) in [
            (
                "Looking in https://me:pw@pypi.corp.test/t/x/simple, not https://a.test/b",
                "Looking in <address>, not https://a.test/b",
            ),
            ("no such host: pypi.corp.test", "no such host: <address>"),
            (
                "/home/li/lib:/mnt/home/li /home/lin /root/a /opt/root/a",
                "~/lib:/mnt~ /home/lin ~/a /opt/root/a",
            ),
        ] {
            assert_eq!(redactor(&[]).for_publishing(text), published);
        }
    }
}

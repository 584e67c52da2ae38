//! Takes secrets, index addresses and the home folder out of text.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use url::Url;

const MASK: &str = "***";
const ADDRESS_MASK: &str = "<address>";

/// A word of a name that ends in one of these marks a secret, as in `HF_TOKEN` and `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 11] = [
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "APIKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "AUTHORIZATION",
    "SIGNATURE",
];
/// These mark one only as whole words, so that `BYPASS` and `MONKEY` do not.
const SECRET_WORDS: [&str; 9] = ["KEY", "PASS", "PWD", "PAT", "AUTH", "COOKIE", "JWT", "SIG", "WEBHOOK"];
/// A name that ends in one of these says where a secret is kept.
const PLACE_WORDS: [&str; 4] = ["FILE", "PATH", "DIR", "SOCK"];
/// Shorter values, and these, are switches such as `USE_AUTH_TOKEN=true`.
const SHORTEST_SECRET: usize = 4;
const SWITCHES: [&str; 4] = ["true", "false", "none", "null"];
/// A shorter secret may be a part of an ordinary word or number, so it is masked only where it stands alone.
const SHORTEST_UNMISTAKABLE: usize = 8;

static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"[A-Za-z][A-Za-z0-9+.-]*://[^\s"`<>]*[^\s"'`<>).,;:\]]"#));
static LOGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r#"://[^\s/"`<>]+@"#));
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| pattern(r"([?&])([A-Za-z0-9_.-]+)=[^&#]+"));
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"((?i-u:authorization)["']?: *["']?(?i-u:basic|bearer|token) +)[A-Za-z0-9._~+/=-]+"#)
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are tested")
}

/// What must not be shown, as far as one run knows it.
#[derive(Default)]
pub struct Redactor {
    /// The longest first, since one may hold another.
    secrets: Vec<String>,
    index_hosts: BTreeSet<String>,
    homes: Vec<String>,
}

impl Redactor {
    /// Learns this process's variables and home folder, the matrix's `variables`, and the addresses of `indexes`.
    pub fn new(variables: &[(String, String)], indexes: &[Url]) -> Self {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let inherited = std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value)));
        let home = dirs::home_dir();
        let homes = home.iter().cloned().chain(home.iter().filter_map(|home| dunce::canonicalize(home).ok()));
        Self::of(inherited.chain(variables.iter().cloned()), indexes, homes.map(|home| lossy(home.into())))
    }

    fn of(
        variables: impl Iterator<Item = (String, String)>,
        indexes: &[Url],
        homes: impl Iterator<Item = String>,
    ) -> Self {
        let mut secrets: Vec<String> = indexes.iter().filter_map(password_of).collect();
        for (name, value) in variables {
            let addresses = ADDRESS.find_iter(&value).filter_map(|found| Url::parse(found.as_str()).ok());
            secrets.extend(addresses.filter_map(|address| password_of(&address)));
            if is_named_like_a_secret(&name) {
                // A key of several lines is often printed line by line, and a value in an address is encoded.
                secrets.extend(value.lines().map(|line| line.trim().to_owned()));
                secrets.push(url::form_urlencoded::byte_serialize(value.as_bytes()).collect());
            }
        }
        secrets
            .retain(|secret| secret.len() >= SHORTEST_SECRET && !SWITCHES.contains(&&*secret.to_lowercase()));
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let homes = homes.map(|home| home.trim_end_matches(['/', '\\']).to_owned());
        Self {
            secrets,
            index_hosts: indexes.iter().filter_map(Url::host_str).map(str::to_owned).collect(),
            homes: homes.filter(|home| !home.is_empty()).collect(),
        }
    }

    /// For anything that is shown at all, on a terminal too.
    pub fn mask_secrets(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in &self.secrets {
            let is_unmistakable = secret.len() >= SHORTEST_UNMISTAKABLE;
            text = replace_where(text, secret, MASK, |before, after| {
                is_unmistakable || !(before.is_alphanumeric() || after.is_alphanumeric())
            });
        }
        let text = ADDRESS.replace_all(&text, |address: &Captures| mask_in_address(&address[0]));
        HEADER.replace_all(&text, format!("${{1}}{MASK}")).into_owned()
    }

    /// For what is stored, and so may be published: it also loses the indexes' addresses and the home folder.
    pub fn for_publishing(&self, text: &str) -> String {
        let is_of_index = |address: &str| {
            Url::parse(address)
                .is_ok_and(|url| url.host_str().is_some_and(|it| self.index_hosts.contains(it)))
        };
        let text = self.mask_secrets(text);
        let text = ADDRESS.replace_all(&text, |found: &Captures| {
            if is_of_index(&found[0]) { ADDRESS_MASK } else { &found[0] }.to_owned()
        });
        let mut text = text.into_owned();
        let is_of_a_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
        // A resolver's or a certificate's error names the host alone.
        for host in self.index_hosts.iter().filter(|host| host.contains('.')) {
            text = replace_where(text, host, ADDRESS_MASK, |before, after| {
                !is_of_a_name(before) && !is_of_a_name(after)
            });
        }
        for home in &self.homes {
            // `/root` may be the end of any path, but `/home/alice` names its owner wherever it stands.
            let names_its_owner = home.matches(['/', '\\']).count() > 1;
            text = replace_where(text, home, "~", |before, after| {
                !is_of_a_name(after) && (names_its_owner || !is_of_a_name(before))
            });
        }
        text
    }
}

/// Masks every address whole, for a message of our own that is stored.
pub fn without_addresses(text: &str) -> String {
    ADDRESS.replace_all(text, ADDRESS_MASK).into_owned()
}

fn is_named_like_a_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let words: Vec<&str> =
        name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).collect();
    let marks_one =
        |word: &&str| SECRET_WORDS.contains(word) || SECRET_ENDINGS.iter().any(|end| word.ends_with(end));
    // The shell's own `PWD` is the working folder.
    words != ["PWD"]
        && words.iter().any(marks_one)
        && !words.last().is_some_and(|last| PLACE_WORDS.contains(last))
}

/// Some services take a token in the place of the user's name.
fn password_of(address: &Url) -> Option<String> {
    let token = Some(address.username()).filter(|name| name.len() >= 2 * SHORTEST_UNMISTAKABLE);
    address.password().or(token).map(str::to_owned)
}

fn mask_in_address(address: &str) -> String {
    let address = LOGIN.replace_all(address, format!("://{MASK}@"));
    let mask_parameter = |found: &Captures| {
        if is_named_like_a_secret(&found[2]) {
            format!("{}{}={MASK}", &found[1], &found[2])
        } else {
            found[0].into()
        }
    };
    PARAMETER.replace_all(&address, mask_parameter).into_owned()
}

/// Replaces each `wanted` whose neighbouring characters are `accepted`. At an end of the text, that is a space.
fn replace_where(text: String, wanted: &str, mask: &str, accepted: impl Fn(char, char) -> bool) -> String {
    let (mut clean, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(wanted) {
        let end = start + wanted.len();
        if accepted(
            text[..start].chars().next_back().unwrap_or(' '),
            text[end..].chars().next().unwrap_or(' '),
        ) {
            clean += &text[done..start];
            clean += mask;
            done = end;
        }
    }
    if done == 0 { text } else { clean + &text[done..] }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor(variables: &[(&str, &str)]) -> Redactor {
        let variables = variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
        let indexes = [Url::parse("https://me:in-pip.conf@pypi.corp.test/simple").unwrap()];
        Redactor::of(variables, &indexes, ["/home/li/", "/root"].into_iter().map(str::to_owned))
    }

    #[test]
    fn names_tell_secrets_from_settings() {
        for name in [
            "HF_TOKEN",
            "PGPASSWORD",
            "AWS_SECRET_ACCESS_KEY",
            "wandb_api_key",
            "MYSQL_PWD",
            "NPM__AUTH",
            "TOKEN2",
        ] {
            assert!(is_named_like_a_secret(name), "{name}");
        }
        for name in [
            "TOKENIZERS_PARALLELISM",
            "MAX_TOKENS",
            "PWD",
            "OLDPWD",
            "SSH_AUTH_SOCK",
            "HF_TOKEN_PATH",
            "PATH",
            "GIT_AUTHOR_NAME",
        ] {
            assert!(!is_named_like_a_secret(name), "{name}");
        }
    }

    #[test]
    fn values_are_masked_and_ordinary_words_stay() {
        let redactor = redactor(&[
            ("A_TOKEN", "hf_abc/def+1"),
            ("B_KEY", "-----BEGIN-----\nc2VjcmV0IGxpbmU=\n"),
            ("PIN_PASS", "1234"),
            ("USE_AUTH_TOKEN", "True"),
            ("DATABASE_URL", "postgres://app:s3cret-word@db.test/x"),
        ]);
        for (text, masked) in [
            ("xhf_abc/def+1y hf_abc%2Fdef%2B1", "x***y ***"),
            ("> c2VjcmV0IGxpbmU=", "> ***"),
            ("pin 1234, 912345 elements, True", "pin ***, 912345 elements, True"),
            ("wrong password s3cret-word or in-pip.conf", "wrong password *** or ***"),
            ("(git+https://bob:p@ss@a.test/x@v1).", "(git+https://***@a.test/x@v1)."),
            (
                "https://a.test/f?v=2&X-Amz-Signature=abc&token=def end",
                "https://a.test/f?v=2&X-Amz-Signature=***&token=*** end",
            ),
            ("extraheader = AUTHORIZATION: basic eC1hY2Nlc3M=", "extraheader = AUTHORIZATION: basic ***"),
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

//! Checks that imports in the core crate go one way, and that only `store` names the Redis client.
//!
//! It reads tokens rather than text, so comments and strings do not count and macro bodies do.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, anyhow};
use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};

use crate::workspace::{files, read};

/// The core crate's layers. Each may use only those after it. Modules not listed, such as `error`, are open to all.
const LAYERS: [&str; 5] = ["worker", "handler", "client", "store", "job"];

/// The rank in [`LAYERS`] of each name at the crate root.
type Ranks = HashMap<String, usize>;

pub(crate) fn check(dir: &Path) -> Result<Vec<String>> {
    let ranks = root_ranks(&read(&dir.join("lib.rs"))?)?;
    let mut findings = Vec::new();
    for path in files(dir, "rs")? {
        for (line, problem) in check_file(path.strip_prefix(dir)?, &read(&path)?, &ranks)? {
            findings.push(format!("{}:{line}: {problem}", path.display()));
        }
    }
    Ok(findings)
}

/// Ranks the layers and the names that `lib.rs` re-exports from them, or `crate::Worker` would get round the check.
fn root_ranks(lib: &str) -> Result<Ranks> {
    let mut ranks: Ranks = LAYERS.iter().map(ToString::to_string).zip(0..).collect();
    let tokens = tokenize(Path::new("lib.rs"), lib)?;
    for statement in tokens.split(|token| is_punct(token, ';')) {
        let mut rank = None;
        let path = statement.iter().skip_while(|token| !is_word(token, "use"));
        for word in path.flat_map(words) {
            if !word.starts_with(char::is_uppercase) {
                // Names after a layer's module belong to that layer, until `error`, which belongs to none.
                rank = rank_of(&word).or(rank.filter(|_| word != "error"));
            } else if let Some(rank) = rank {
                ranks.insert(word, rank);
            }
        }
    }
    Ok(ranks)
}

fn check_file(path: &Path, source: &str, ranks: &Ranks) -> Result<Vec<(usize, String)>> {
    let module = path.with_extension("");
    let module: Vec<_> = module.iter().filter(|&part| part != "mod").collect();
    let layer = module.first().and_then(|name| name.to_str()).unwrap_or_default();
    let mut scan = Scan { layer, ranks, problems: Vec::new() };
    scan.visit(&tokenize(path, source)?, module.len());
    Ok(scan.problems)
}

struct Scan<'a> {
    layer: &'a str,
    ranks: &'a Ranks,
    problems: Vec<(usize, String)>,
}

impl Scan<'_> {
    /// `depth` is how many `super`s lead from these tokens to the crate root.
    fn visit(&mut self, tokens: &[TokenTree], depth: usize) {
        for (index, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Group(group) => {
                    let is_module =
                        matches!(&tokens[..index], [.., word, _] if is_word(word, "mod"));
                    self.visit(&Vec::from_iter(group.stream()), depth + usize::from(is_module));
                }
                TokenTree::Ident(name) if name == "fred" && self.layer != "store" => {
                    self.flag(name, "only `store` may name `fred`".to_owned());
                }
                _ => {
                    let rest = &tokens[index..];
                    let climbed = (0..depth).try_fold(rest, |rest, _| after(rest, "super"));
                    if let Some([target, ..]) = after(rest, "crate").or(climbed) {
                        self.check_target(target);
                    }
                }
            }
        }
    }

    /// Checks what follows `crate::`, be it a name or a list in braces.
    fn check_target(&mut self, target: &TokenTree) {
        match target {
            TokenTree::Ident(name) => {
                if let (Some(own), Some(&used)) =
                    (rank_of(self.layer), self.ranks.get(&name.to_string()))
                    && used < own
                {
                    self.flag(name, format!("`{}` may not use `{}`", self.layer, LAYERS[used]));
                }
            }
            TokenTree::Group(list) if list.delimiter() == Delimiter::Brace => {
                let items = Vec::from_iter(list.stream());
                for first in items.split(|token| is_punct(token, ',')).filter_map(<[_]>::first) {
                    self.check_target(first);
                }
            }
            _ => {}
        }
    }

    fn flag(&mut self, name: &Ident, problem: String) {
        self.problems.push((name.span().start().line, problem));
    }
}

fn rank_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|&layer| layer == module)
}

fn tokenize(path: &Path, source: &str) -> Result<Vec<TokenTree>> {
    let stream = source.parse::<TokenStream>();
    Ok(Vec::from_iter(stream.map_err(|error| anyhow!("{}: {error}", path.display()))?))
}

/// What follows `word::`, if the tokens start with that.
fn after<'a>(tokens: &'a [TokenTree], word: &str) -> Option<&'a [TokenTree]> {
    let ([first, colon, _], rest) = tokens.split_first_chunk()?;
    (is_word(first, word) && is_punct(colon, ':')).then_some(rest)
}

fn words(token: &TokenTree) -> Vec<String> {
    match token {
        TokenTree::Ident(word) => vec![word.to_string()],
        TokenTree::Group(group) => {
            group.stream().into_iter().flat_map(|token| words(&token)).collect()
        }
        _ => Vec::new(),
    }
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn is_punct(token: &TokenTree, symbol: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == symbol)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problems(path: &str, source: &str) -> Vec<(usize, String)> {
        let lib = "mod worker; pub use crate::{worker::{Health, Worker}, error::Error};";
        check_file(Path::new(path), source, &root_ranks(lib).unwrap()).unwrap()
    }

    #[test]
    fn an_upward_import_fails_however_it_is_written() {
        for (path, source) in [
            ("store/ack.rs", "use crate::worker::Worker;"),
            ("store/ack.rs", "use crate::{job::JobId, worker::{Worker}};"),
            ("store/ack.rs", "fn f() { m!(crate::Worker::new()) }"),
            ("store/ack.rs", "use super::super::worker;"),
            ("store/mod.rs", "use super::worker;"),
            ("store.rs", "mod tests { use super::super::Health; }"),
        ] {
            assert_eq!(
                problems(path, source),
                [(1, "`store` may not use `worker`".into())],
                "{source}"
            );
        }
    }

    #[test]
    fn only_the_store_names_the_redis_client() {
        let source = "// fred\nuse fred::prelude::*;";
        assert_eq!(problems("error.rs", source), [(2, "only `store` may name `fred`".into())]);
        assert_eq!(problems("store/connection.rs", source), []);
    }

    #[test]
    fn downward_imports_and_doc_links_pass() {
        let source = "/// See [`crate::Worker`].
            use crate::{Error, client::Client, error::ErrorKind, store::worker};
            mod tests { use super::super::worker; }";
        assert_eq!(problems("client/enqueue.rs", source), []);
    }
}

//! For tests only. Rust's test runner can skip a test only if that is known when it is compiled, so this looks then.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use proc_macro::{TokenStream, TokenTree};

/// Whether the machine has `need`, and else why not. `ci/has` knows the needs.
fn lack(need: &str) -> Option<String> {
    static KNOWN: Mutex<BTreeMap<String, Option<String>>> = Mutex::new(BTreeMap::new());
    let look = || {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../has");
        let output = Command::new(script).arg(need).output().expect("ci/has cannot be run");
        let said = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
        (!output.status.success()).then_some(said)
    };
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner).entry(need.into()).or_insert_with(look).clone()
}

/// Marks a test as ignored, with the reason, unless the machine has each of the needs: `#[needs(shared, namespace)]`.
/// It goes above `#[test]` or `#[rstest]`.
///
/// The test is compiled again when `ROCECHECK_LACKS` changes, which `ci/test` sets to what is missing.
#[proc_macro_attribute]
pub fn needs(needs: TokenStream, test: TokenStream) -> TokenStream {
    let code = |text: &str| text.parse::<TokenStream>().expect("it is valid Rust");
    let mut names = needs.into_iter().filter(|token| matches!(token, TokenTree::Ident(_)));
    let mut ignore =
        names.find_map(|need| lack(&need.to_string())).map(|why| code(&format!("#[ignore = {why:?}]")));
    let mut out = code(r#"const _: Option<&str> = option_env!("ROCECHECK_LACKS");"#);
    for token in test {
        // Above a `#[case]`, it would hold for that case alone.
        out.extend(ignore.take_if(|_| token.to_string() == "fn"));
        out.extend([token]);
    }
    out
}

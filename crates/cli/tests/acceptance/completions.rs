//! A shell completes commands, options and their values.

use crate::support::*;

/// What bash offers for the last of `words`.
fn offers(words: &str) -> String {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(acceltrace "$@") COMP_CWORD=$#
        $(complete -p acceltrace | sed 's/.*-F //') "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo -n "${COMPREPLY[*]}""#;
    let bash = Program::new("bash").args(&["-c", script]).running(&acceltrace(&[]));
    bash.args(&words.split(' ').collect::<Vec<_>>()).succeed().stdout
}

#[test]
fn bash_completes_commands_options_and_values() {
    assert_eq!(offers("summ"), "summary");
    assert_eq!(offers("record --kee"), "--keep");
    assert_eq!(offers("export --format p"), "perfetto parquet");
}

#[test]
fn other_shells_get_scripts_and_an_unknown_one_the_list() {
    for shell in ["zsh", "fish"] {
        assert_mentions(&acceltrace(&["completions", shell]).succeed().stdout, &["dump-kernels"]);
    }
    assert_mentions(&acceltrace(&["completions", "zsh"]).succeed().stdout, &["'*:traces"]);
    let unknown = acceltrace(&["completions", "csh"]).run();
    unknown.assert_exit(2);
    assert_mentions(&unknown.stderr, &["bash"]);
}

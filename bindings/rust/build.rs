//! Links the libraries that the features need, from wherever pkg-config says.

use std::{env, process::Command};

fn main() {
    for variable in ["PKG_CONFIG", "PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR"] {
        println!("cargo:rerun-if-env-changed={variable}");
    }
    for (feature, name) in [("URING", "reltap-uring"), ("EMBED", "reltap")] {
        if env::var_os(format!("CARGO_FEATURE_{feature}")).is_none() {
            continue;
        }
        pkg_config(&["--print-errors", "--exists", &format!("{name} >= 1.2")]);
        // pkg-config escapes the spaces in a path.
        let folder = pkg_config(&["--variable=libdir", name]).replace("\\ ", " ");
        println!("cargo:rustc-link-search=native={}/", folder.trim_end());
        println!("cargo:rustc-link-lib={name}");
    }
}

fn pkg_config(arguments: &[&str]) -> String {
    let program = env::var_os("PKG_CONFIG").unwrap_or_else(|| "pkg-config".into());
    let output = Command::new(program).args(arguments).output();
    let output = output.expect("cannot run pkg-config");
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "install reltap, or set PKG_CONFIG_PATH:\n{complaint}"
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

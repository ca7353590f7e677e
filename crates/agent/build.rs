fn main() {
    // Loaders unload their layers, while programs keep pointers to the agent's wrappers.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}

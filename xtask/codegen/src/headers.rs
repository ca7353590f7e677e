//! The declarations in a runtime's headers, as bindgen sees them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail};
use bindgen::CodegenConfig as Kinds;
use indexmap::IndexMap;
use syn::{Expr, FnArg, ForeignItem, Item, Lit, Pat, ReturnType, UnOp, UseTree};

use crate::overlay::Overlay;

#[derive(Clone, Debug)]
pub enum CType {
    Named(String),
    Pointer { to: Box<CType>, mutable: bool },
    Array(Box<CType>, u32),
    Function,
}

pub struct Prototype {
    pub name: String,
    pub params: Vec<(String, CType)>,
    pub returns: Option<CType>,
}

#[derive(Default)]
pub struct Headers {
    pub prototypes: Vec<Prototype>,
    pub typedefs: HashMap<String, CType>,
    /// Unions too.
    pub structs: HashMap<String, Vec<(String, CType)>>,
    pub unions: HashSet<String>,
    /// Macros and the members of enums.
    pub constants: IndexMap<String, i64>,
    /// Each C enum's members.
    pub enums: IndexMap<String, Vec<(String, i64)>>,
    /// The headers' text, for the comments that group constants.
    pub text: String,
}

impl Headers {
    /// Headers are looked for in the folder, and in those directly inside it.
    pub fn read(folder: &Path, overlay: &Overlay) -> Result<Self> {
        let mut headers = Self::default();
        let mut includes = String::new();
        let mut places = vec![folder.to_owned()];
        for entry in std::fs::read_dir(folder)? {
            places.extend(Some(entry?.path()).filter(|path| path.is_dir()));
        }
        for name in &overlay.headers {
            let text =
                places.iter().find_map(|place| std::fs::read_to_string(place.join(name)).ok());
            headers.text += &text.with_context(|| format!("no {name} in {}", folder.display()))?;
            includes += &format!("#include <{name}>\n");
        }
        includes += &overlay.declarations;
        let runtime = folder.file_name().context("the folder has a name")?.display();
        let bindings = bindgen::builder()
            .header_contents("all.h", &includes)
            .clang_args(places.iter().map(|place| format!("-I{}", place.display())))
            .clang_args(overlay.defines.iter().map(|define| format!("-D{define}")))
            .clang_args(overlay.is_cpp.then_some("-xc++"))
            .allowlist_file(format!(".*/{runtime}/.*|.*all\\.h"))
            .prepend_enum_name(false)
            .generate_comments(false)
            .with_codegen_config(Kinds::FUNCTIONS | Kinds::TYPES | Kinds::VARS)
            .layout_tests(false)
            .formatter(bindgen::Formatter::None)
            .generate()?;
        for item in syn::parse_file(&bindings.to_string())?.items {
            headers.add(item)?;
        }
        Ok(headers)
    }

    /// An anonymous union's first member, or else the field itself.
    pub fn unwrapped<'a>(&'a self, field: &'a (String, CType)) -> &'a (String, CType) {
        match field {
            (name, CType::Named(ty)) if name.starts_with("__bindgen_anon") => {
                self.structs.get(ty).and_then(|members| members.first()).unwrap_or(field)
            }
            _ => field,
        }
    }

    fn add(&mut self, item: Item) -> Result<()> {
        let field = |field: &syn::Field| {
            Ok((
                field.ident.as_ref().map(|name| name.to_string()).unwrap_or_default(),
                c_type(&field.ty)?,
            ))
        };
        match item {
            Item::Const(constant) => {
                let Some(value) = integer(&constant.expr) else { return Ok(()) };
                self.constants.insert(constant.ident.to_string(), value);
                // A macro's type is one of Rust's own.
                if let CType::Named(ty) = c_type(&constant.ty)?
                    && !matches!(&*ty, "u8" | "u32" | "u64" | "i32" | "i64")
                {
                    self.enums.entry(ty).or_default().push((constant.ident.to_string(), value));
                }
            }
            // This is how bindgen writes an enum's typedef.
            Item::Use(item) => {
                if let UseTree::Path(path) = item.tree
                    && let UseTree::Rename(alias) = *path.tree
                {
                    let target = CType::Named(alias.ident.to_string());
                    self.typedefs.insert(alias.rename.to_string(), target);
                }
            }
            Item::Type(alias) => {
                drop(self.typedefs.insert(alias.ident.to_string(), c_type(&alias.ty)?))
            }
            Item::Struct(item) => drop(self.structs.insert(
                item.ident.to_string(),
                item.fields.iter().map(field).collect::<Result<_>>()?,
            )),
            Item::Union(item) => {
                let members = item.fields.named.iter().map(field).collect::<Result<_>>()?;
                self.structs.insert(item.ident.to_string(), members);
                self.unions.insert(item.ident.to_string());
            }
            Item::ForeignMod(block) => {
                for item in block.items {
                    if let ForeignItem::Fn(function) = item {
                        self.prototypes.push(prototype(&function.sig)?);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn prototype(signature: &syn::Signature) -> Result<Prototype> {
    let mut params = Vec::new();
    for input in &signature.inputs {
        let FnArg::Typed(typed) = input else { bail!("a C function has no receiver") };
        let Pat::Ident(name) = &*typed.pat else { bail!("a C parameter has a plain name") };
        // bindgen puts an underscore after a name that Rust reserves.
        params.push((name.ident.to_string().trim_end_matches('_').into(), c_type(&typed.ty)?));
    }
    let returns = match &signature.output {
        ReturnType::Default => None,
        ReturnType::Type(_, ty) => Some(c_type(ty)?),
    };
    Ok(Prototype { name: signature.ident.to_string(), params, returns })
}

fn c_type(ty: &syn::Type) -> Result<CType> {
    Ok(match ty {
        syn::Type::Ptr(pointer) => CType::Pointer {
            to: Box::new(c_type(&pointer.elem)?),
            mutable: pointer.mutability.is_some(),
        },
        syn::Type::Array(array) => CType::Array(
            Box::new(c_type(&array.elem)?),
            integer(&array.len).context("an array's length")? as u32,
        ),
        syn::Type::Path(path) => {
            let last = path.path.segments.last().context("an empty path")?;
            match (last.ident.to_string(), &last.arguments) {
                (name, _) if name == "Option" => CType::Function,
                // Bit fields stand as the bytes that hold them.
                (name, syn::PathArguments::AngleBracketed(generic))
                    if name == "__BindgenBitfieldUnit" =>
                {
                    let Some(syn::GenericArgument::Type(bytes)) = generic.args.first() else {
                        bail!("bit fields are held in an array")
                    };
                    c_type(bytes)?
                }
                (name, _) => CType::Named(name),
            }
        }
        _ => bail!("bindgen wrote a kind of type that is not handled"),
    })
}

fn integer(expression: &Expr) -> Option<i64> {
    match expression {
        Expr::Lit(literal) => match &literal.lit {
            Lit::Int(value) => value.base10_parse::<u64>().ok().map(|value| value as i64),
            _ => None,
        },
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
            integer(&unary.expr).map(i64::wrapping_neg)
        }
        _ => None,
    }
}

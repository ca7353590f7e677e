//! The declarations in a runtime's headers, as bindgen sees them.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use syn::{Expr, FnArg, ForeignItem, Item, Lit, Pat, ReturnType, UnOp};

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
    /// A union stands as a struct with its first member alone.
    pub structs: HashMap<String, Vec<(String, CType)>>,
    pub constants: IndexMap<String, i64>,
    /// The headers' text, for the comments that group constants.
    pub text: String,
}

impl Headers {
    pub fn read(folder: &Path, overlay: &Overlay) -> Result<Self> {
        let mut headers = Self::default();
        let mut includes = String::new();
        for name in &overlay.headers {
            let path = folder.join(name);
            headers.text += &std::fs::read_to_string(&path)
                .with_context(|| format!("reading {}", path.display()))?;
            includes += &format!("#include <{name}>\n");
        }
        let bindings = bindgen::builder()
            .header_contents("all.h", &includes)
            .clang_arg(format!("-I{}", folder.display()))
            .clang_args(overlay.defines.iter().map(|define| format!("-D{define}")))
            .allowlist_file(format!(".*/{}/.*", overlay.api))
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
            Item::Const(constant) => self
                .constants
                .extend(integer(&constant.expr).map(|value| (constant.ident.to_string(), value))),
            Item::Type(alias) => {
                drop(self.typedefs.insert(alias.ident.to_string(), c_type(&alias.ty)?))
            }
            Item::Struct(item) => drop(self.structs.insert(
                item.ident.to_string(),
                item.fields.iter().map(field).collect::<Result<_>>()?,
            )),
            Item::Union(item) => {
                let first = item.fields.named.iter().take(1).map(field).collect::<Result<_>>()?;
                self.structs.insert(item.ident.to_string(), first);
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
        params.push((name.ident.to_string(), c_type(&typed.ty)?));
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
            match path.path.segments.last().context("an empty path")?.ident.to_string() {
                name if name == "Option" => CType::Function,
                name => CType::Named(name),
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

//! Joins each prototype with the overlay: its entry in the schema, and what the agent copies.

use acceltrace_schema::{Function, FunctionId, Param, ParamRole, Role, Type};
use anyhow::{Context, Result, bail, ensure};

use crate::chains;
use crate::headers::{CType, Headers, Prototype};
use crate::overlay::{Names, Overlay, Pointer, first_match};
use crate::types::Types;

pub struct Described {
    pub schema: Function,
    /// Its name in the generated code, which tells an older signature from the current one.
    pub identifier: String,
    /// Its name in its library.
    pub symbol: String,
    /// The type in which the wrapper passes on each parameter. An older signature passes on what
    /// the current one does, so that taking one for the other cannot harm the program.
    pub forwarded: Vec<String>,
    /// The agent's `Extent` for each parameter whose target it copies.
    pub extents: Vec<(usize, String)>,
    pub hook: String,
    /// Even if it is cheap, its wrapper is seldom used.
    pub shares_wrapper: bool,
}

pub fn describe_all(headers: &Headers, overlay: &Overlay, types: &Types) -> Result<Vec<Described>> {
    let (mut described, mut unexplained) = (Vec::new(), Vec::new());
    let wanted = |name: &str| overlay.functions.contains(name) && !overlay.ignored.contains(name);
    for current in headers.prototypes.iter().filter(|prototype| wanted(&prototype.name)) {
        let older = overlay.older.iter().find(|older| older.functions.contains(&current.name)).map(
            |older| {
                let kept = current
                    .params
                    .iter()
                    .filter(|(name, _)| !older.without.contains(name))
                    .cloned();
                let added = older.with.iter().map(|name| (name.clone(), CType::Function));
                Prototype {
                    name: current.name.clone(),
                    params: kept.chain(added).collect(),
                    returns: current.returns.clone(),
                }
            },
        );
        for (prototype, suffix) in [(Some(current), ""), (older.as_ref(), "_older")] {
            let Some(prototype) = prototype else { continue };
            let id =
                FunctionId(overlay.first_id() + overlay.functions_before + described.len() as u32);
            let mut function =
                Describer { prototype, overlay, types, unexplained: &mut unexplained }
                    .describe(id)
                    .with_context(|| format!("in {}", prototype.name))?;
            function.identifier += suffix;
            let carriers = current.params.iter().map(|(_, ty)| carrier(&types.convert(ty)?));
            function.forwarded =
                carriers.collect::<Result<_>>().with_context(|| format!("in {}", current.name))?;
            described.push(function);
        }
    }
    ensure!(
        unexplained.is_empty(),
        "the overlay does not explain these pointers:\n{}",
        unexplained.join("\n")
    );
    Ok(described)
}

/// A Rust type that travels in the same registers, or the same place on the stack.
fn carrier(ty: &Type) -> Result<String> {
    fn has_float(ty: &Type) -> bool {
        match ty {
            Type::Struct(_, fields) => fields.iter().any(|field| has_float(&field.ty)),
            Type::Array(element) => has_float(element),
            _ => matches!(ty, Type::Float(_)),
        }
    }
    Ok(match ty {
        Type::Float(_) => "f64".into(),
        Type::Struct(..=16, _) if has_float(ty) => {
            bail!("a small struct of floats is passed by value")
        }
        Type::Struct(size, _) => format!("Words<{}>", size.div_ceil(8)),
        _ => "u64".into(),
    })
}

struct Describer<'a> {
    prototype: &'a Prototype,
    overlay: &'a Overlay,
    types: &'a Types<'a>,
    unexplained: &'a mut Vec<String>,
}

impl Describer<'_> {
    fn describe(mut self, id: FunctionId) -> Result<Described> {
        let (overlay, name) = (self.overlay, &self.prototype.name);
        let (mut params, mut extents) = (Vec::new(), Vec::<(usize, String)>::new());
        let is_output = |param: &Param| param.output;
        for (index, (param, c_type)) in self.prototype.params.iter().enumerate() {
            let (param, extent) = self.param(param, c_type)?;
            let outputs = extents.iter().filter(|(it, _)| params.get(*it).is_some_and(is_output));
            let linked = self.links(&param, extent.as_deref(), outputs.count());
            params.push(param);
            extents.extend(extent.into_iter().chain(linked).map(|extent| (index, extent)));
        }
        let returns_status =
            matches!(&self.prototype.returns, Some(CType::Named(ty)) if *ty == overlay.status_type);
        let has_status =
            returns_status || params.iter().any(|param| param.role == Some(ParamRole::Status));
        let returns = self.prototype.returns.as_ref().filter(|_| !returns_status);
        let schema = Function {
            id,
            api: overlay.api.clone(),
            // What a compiler calls in a function's place goes by that function's name.
            name: name.trim_start_matches('_').into(),
            role: overlay
                .roles
                .iter()
                .find(|(_, names)| names.contains(name))
                .map_or(Role::Other, |(role, _)| *role),
            params,
            returns: returns.map(|ty| self.types.convert(ty)).transpose()?,
            status: has_status.then(|| self.types.set_id(&overlay.status_set)).transpose()?,
            traits: overlay.traits_of(name),
            deprecated: overlay.deprecated.contains(name),
            attachments: (overlay.attachments.iter())
                .filter(|(_, names)| names.contains(name))
                .map(|(attachment, _)| attachment.clone())
                .collect(),
        };
        Ok(Described {
            schema,
            identifier: name.clone(),
            symbol: name.clone(),
            forwarded: Vec::new(),
            extents,
            hook: self.hook()?,
            shares_wrapper: overlay.is_reported,
        })
    }

    /// The extent of what a parameter's structs point to. `own` is the parameter's, and `place` is
    /// where that would stand among the outputs.
    fn links(&self, param: &Param, own: Option<&str>, place: usize) -> Option<String> {
        let Type::Pointer(target) = &param.ty else { return None };
        let elements = match own.and_then(|own| own.split_once(" { ")) {
            Some(("Counted", rest)) => {
                format!("Counted({})", rest.strip_prefix("count: ")?.split(',').next()?)
            }
            Some(("Filled" | "Resized", _)) => format!("Filled({place})"),
            _ => "One".into(),
        };
        chains::extent(target, &elements)
    }

    fn hook(&self) -> Result<String> {
        let Some(hook) = first_match(&self.overlay.hooks, &self.prototype.name) else {
            return Ok("None".into());
        };
        let mut pieces = hook.split('$');
        let mut expression = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_at(
                piece.find(|c: char| c != '_' && !c.is_alphanumeric()).unwrap_or(piece.len()),
            );
            let index = self.prototype.params.iter().position(|(param, _)| param == name);
            expression +=
                &format!("{}{rest}", index.with_context(|| format!("no parameter `{name}`"))?);
        }
        Ok(expression)
    }

    fn param(&mut self, name: &str, c_type: &CType) -> Result<(Param, Option<String>)> {
        let (overlay, function) = (self.overlay, &self.prototype.name);
        let role =
            overlay.param_roles.iter().find(|(_, names)| names.contains_param(function, name));
        let ty = self.types.member(function, name, c_type)?;
        let mut param =
            Param { name: name.into(), ty, output: false, role: role.map(|(role, _)| *role) };
        // The agent knows a struct that is passed by value by its address.
        if let Type::Struct(size, _) = param.ty {
            param.ty = Type::Pointer(Box::new(param.ty));
            return Ok((param, Some(format!("Fixed({size})"))));
        }
        let CType::Pointer { to, mutable } = c_type else { return Ok((param, None)) };
        if param.role == Some(ParamRole::Status) {
            return Ok((Param { output: true, ..param }, None));
        }
        if let Some(chain) = self.types.chain_from(name) {
            return Ok((Param { ty: Type::Pointer(Box::new(chain)), ..param }, None));
        }
        let rule = overlay.pointers.iter().find(|(names, _)| names.contains_param(function, name));
        // A rule for every pointer cannot know how much a `void *` or a `char *` points to.
        let points_to = |wanted| matches!(&**to, CType::Named(ty) if ty == wanted);
        let is_catch_all = rule.is_some_and(|(names, _)| names.contains(""));
        if is_catch_all && (points_to("c_void") || *mutable && points_to("c_char")) {
            return Ok((param, None));
        }
        let rule = rule.filter(|_| !(is_catch_all && points_to("c_char")));
        let (target, extent) = match rule {
            _ if overlay.opaque.contains_param(function, name) => return Ok((param, None)),
            Some((_, rule)) => {
                param.output = *mutable && !rule.input;
                self.target(rule, to).with_context(|| format!("in `{name}`"))?
            }
            None if points_to("c_char") => (Type::Text, "Text".into()),
            None => {
                self.unexplained.push(format!("{function}.{name}"));
                return Ok((param, None));
            }
        };
        param.ty = Type::Pointer(Box::new(target));
        Ok((param, Some(extent)))
    }

    fn index_of(&self, names: &Names) -> Result<usize> {
        let index = self.prototype.params.iter().position(|(name, _)| names.contains(name));
        index.with_context(|| format!("no parameter is one of {names:?}"))
    }

    /// The parameter that points to a count, and that count's width.
    fn counter(&self, names: &Names) -> Result<(usize, usize)> {
        let index = self.index_of(names)?;
        let CType::Pointer { to, .. } = &self.prototype.params[index].1 else {
            bail!("`written` is no pointer")
        };
        Ok((index, self.types.convert(to)?.size().context("`written` is no number")?))
    }

    /// The type that a pointer points to, and its extent.
    fn target(&self, rule: &Pointer, to: &CType) -> Result<(Type, String)> {
        if let Some(set) = &rule.keys {
            let id = self.types.set_id(set)?;
            let constants = self
                .types
                .enum_sets()?
                .into_iter()
                .filter(|set| set.id == id)
                .flat_map(|set| set.constants);
            let lists: Vec<i64> = constants
                .filter(|key| matches!(key.ty, Some(Type::Array(_))))
                .map(|key| key.value)
                .collect();
            return Ok((Type::Properties(id), format!("Properties {{ lists: &{lists:?} }}")));
        }
        let element = match (&rule.chosen_by, &rule.of) {
            (Some(selector), _) => Type::ChosenBy(self.index_of(selector)? as u8),
            (None, Some(spelt)) => self.types.parse(spelt)?,
            (None, None) if rule.bytes.is_some() => Type::Bytes,
            (None, None) => self.types.convert(to)?,
        };
        let size = || element.size().context("its elements have no fixed size");
        let array = || Type::Array(Box::new(element.clone()));
        let (ty, count, size) = match (&rule.count, &rule.bytes, rule.fixed) {
            (Some(count), None, None) if element == Type::Text => {
                return Ok((Type::Texts, format!("Texts {{ count: {} }}", self.index_of(count)?)));
            }
            (Some(count), None, None) => (array(), self.index_of(count)?, size()?),
            (None, Some(bytes), None) => (element.clone(), self.index_of(bytes)?, 1),
            (None, None, Some(length)) => {
                return Ok((array(), format!("Fixed({})", size()? * length as usize)));
            }
            (None, None, None) if let Some(written) = &rule.written => {
                let (count, width) = self.counter(written)?;
                let (ty, size) = match element {
                    Type::Text | Type::Bytes => (element.clone(), 1),
                    _ => (array(), size()?),
                };
                let extent = format!("Resized {{ count: {count}, size: {size}, width: {width} }}");
                return Ok((ty, extent));
            }
            (None, None, None) => return Ok((element.clone(), format!("Fixed({})", size()?))),
            _ => bail!("give only one of `count`, `bytes` and `fixed`"),
        };
        let Some(written) = &rule.written else {
            return Ok((ty, format!("Counted {{ count: {count}, size: {size} }}")));
        };
        let (written, width) = self.counter(written)?;
        Ok((
            ty,
            format!(
                "Filled {{ capacity: {count}, size: {size}, written: {written}, width: {width} }}"
            ),
        ))
    }
}

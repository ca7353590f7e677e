//! What the roles of a function say, worked out once for all of its calls.

use acceltrace_schema::{Function, FunctionId, Param, ParamRole, Role, Trait, Type, api_of};
use acceltrace_trace::Tables;
use rustc_hash::FxHashMap;

/// The numbers are indices of parameters.
pub(crate) struct Shape<'a> {
    pub function: &'a Function,
    pub role: Role,
    pub queue: Option<usize>,
    pub kernel: Option<usize>,
    pub wait_list: Option<usize>,
    pub signal: Option<usize>,
    pub bytes: Option<usize>,
    pub blocking: Option<usize>,
    pub freed: Option<usize>,
    pub argument: Option<usize>,
    pub source: Option<Operand>,
    pub destination: Option<Operand>,
    /// The inputs that are handles, or lists of them.
    pub handles: Vec<usize>,
    /// The last input that is one handle.
    pub subject: Option<usize>,
    pub product: Option<Product<'a>>,
    /// The outputs that may show the program a handle which it did not make.
    pub answers: Vec<usize>,
    /// Some call of it may ask whether work is over.
    pub may_poll: bool,
}

/// One end of a copy.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub param: usize,
    pub offset: Option<usize>,
    pub is_handle: bool,
}

/// What a function makes, for the program to release or free.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a> {
    /// `None` where it is returned.
    pub param: Option<usize>,
    /// The handle's type, or `None` for an address.
    pub kind: Option<&'a str>,
}

pub(crate) type Shapes<'a> = FxHashMap<FunctionId, Shape<'a>>;

pub(crate) fn shapes_of(tables: &Tables) -> Shapes<'_> {
    tables.functions.iter().map(|(&id, function)| (id, Shape::new(function, tables))).collect()
}

pub(crate) fn handle_kind(ty: &Type) -> Option<&str> {
    match ty {
        Type::Handle(kind) => Some(kind),
        Type::Pointer(inner) | Type::Array(inner) => handle_kind(inner),
        _ => None,
    }
}

fn subject_of(function: &Function) -> Option<usize> {
    function.params.iter().rposition(|param| matches!(param.ty, Type::Handle(_)))
}

/// Some handles belong to another object, and the program has no way to release them.
fn can_be_released(kind: &str, maker: &Function, tables: &Tables) -> bool {
    let builtin = api_of(maker.id).into_iter().flat_map(|api| &api.functions);
    let releases = |function: &Function| {
        let param = match function.role {
            Role::Release => subject_of(function),
            Role::Free => function.param_with(ParamRole::Freed),
            _ => None,
        };
        param.is_some_and(|param| handle_kind(&function.params[param].ty) == Some(kind))
    };
    tables.functions.values().chain(builtin).any(releases)
}

fn product_of<'a>(function: &'a Function, tables: &Tables) -> Option<Product<'a>> {
    let written = |role| {
        let index = function.param_with(role).filter(|&index| function.params[index].output)?;
        Some(Product { param: Some(index), kind: handle_kind(&function.params[index].ty) })
    };
    let returned =
        || function.returns.as_ref().map(|ty| Product { param: None, kind: handle_kind(ty) });
    let product = match function.role {
        Role::Create | Role::CreateKernel | Role::Build | Role::Allocate => {
            written(ParamRole::Made).or_else(returned)
        }
        _ => written(ParamRole::SignalEvent),
    }?;
    let is_owned = match product.kind {
        Some(kind) => can_be_released(kind, function, tables),
        None => function.role == Role::Allocate,
    };
    is_owned.then_some(product)
}

impl<'a> Shape<'a> {
    fn new(function: &'a Function, tables: &Tables) -> Self {
        let with = |role| function.param_with(role);
        let all = |wanted: &dyn Fn(&Param) -> bool| -> Vec<usize> {
            (0..function.params.len()).filter(|&index| wanted(&function.params[index])).collect()
        };
        let operand = |role, offset| {
            let param = with(role)?;
            let is_handle = matches!(function.params[param].ty, Type::Handle(_));
            Some(Operand { param, offset: with(offset), is_handle })
        };
        let has_polling_constant = |param: &Param| match param.ty {
            Type::Enum(set, _) => tables.sets.get(&set).is_some_and(|set| {
                set.constants.iter().any(|constant| constant.traits.contains(&Trait::Polls))
            }),
            _ => false,
        };
        let product = product_of(function, tables);
        let mut answers = all(&|param| {
            let varies =
                matches!(&param.ty, Type::Pointer(to) if matches!(**to, Type::ChosenBy(_)));
            param.output && (varies || handle_kind(&param.ty).is_some())
        });
        answers.retain(|&index| product.is_none_or(|product| product.param != Some(index)));
        Self {
            function,
            role: function.role,
            queue: with(ParamRole::Queue),
            kernel: with(ParamRole::Kernel),
            wait_list: with(ParamRole::WaitList),
            signal: with(ParamRole::SignalEvent),
            bytes: with(ParamRole::Bytes),
            blocking: with(ParamRole::Blocking),
            freed: with(ParamRole::Freed),
            argument: with(ParamRole::Argument),
            source: operand(ParamRole::Source, ParamRole::SourceOffset),
            destination: operand(ParamRole::Destination, ParamRole::DestinationOffset),
            handles: all(&|param| !param.output && handle_kind(&param.ty).is_some()),
            subject: subject_of(function),
            product,
            answers,
            may_poll: function.has(Trait::Polls)
                || function.params.iter().any(has_polling_constant),
        }
    }

    /// Whether it puts a command in a queue.
    pub fn submits(&self) -> bool {
        matches!(self.role, Role::Launch | Role::Copy | Role::Fill | Role::Submit)
    }
}

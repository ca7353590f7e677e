//! Kernel names for tables. C++ ones run to thousands of characters.

const LONGEST: usize = 100;
/// Levels of templates.
const DEEPEST: usize = 3;

/// Leaves out the return type, parameters and namespaces, and as many levels of templates within
/// templates as do not fit. The outermost stays, since it often is all that tells two kernels apart.
pub fn short_kernel_name(name: &str) -> String {
    let name = name
        .strip_prefix("void ")
        .unwrap_or(name)
        .replace("(anonymous namespace)::", "")
        .replace(") const", ")")
        .replace("operator (", "operator(");
    if !name.contains("::") && !name.contains('<') && !name.ends_with(')')
        || name.contains(" (") && !name.contains('<')
    {
        return cut(name);
    }
    let short = (2..=DEEPEST)
        .rev()
        .map(|levels| with_templates(&name, levels))
        .find(|short| short.len() <= LONGEST)
        .unwrap_or_else(|| with_templates(&name, 1));
    cut(if short.is_empty() { name } else { short })
}

fn with_templates(name: &str, levels: usize) -> String {
    let (mut short, mut templates, mut brackets) = (String::new(), 0, 0u32);
    // Where the name that is being read began, at each level.
    let mut starts = [0; DEEPEST + 1];
    let mut rest = name.chars().peekable();
    while let Some(c) = rest.next() {
        match c {
            '(' | '{' | '[' => brackets += 1,
            ')' | '}' | ']' => brackets = brackets.saturating_sub(1),
            _ if brackets > 0 => {}
            '<' => {
                templates += 1;
                if templates <= levels {
                    short.push(c);
                    starts[templates] = short.len();
                }
            }
            '>' if templates > 0 => {
                if templates <= levels {
                    short.truncate(short.trim_end().len());
                    short.push(c);
                }
                templates -= 1;
            }
            _ if templates > levels => {}
            ':' if rest.next_if_eq(&':').is_some() => {
                // A lambda is known by the function that holds it.
                if rest.clone().take(9).eq("operator(".chars()) {
                    rest.nth(7);
                } else if !matches!(rest.peek(), Some('{' | '[')) {
                    short.truncate(starts[templates]);
                }
            }
            ' ' if short.ends_with(' ') => {}
            _ => {
                short.push(c);
                if c == ',' {
                    short.extend(rest.next_if_eq(&' '));
                    starts[templates] = short.len();
                }
            }
        }
    }
    short.trim().into()
}

fn cut(name: String) -> String {
    match name.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    }
}

#[cfg(test)]
mod tests {
    use super::short_kernel_name;

    #[test]
    fn a_short_name_keeps_what_tells_kernels_apart() {
        let cases = [
            ("saxpy", "saxpy"),
            ("scale(float*, int)", "scale"),
            ("Memcpy HtoD (Pageable -> Device)", "Memcpy HtoD (Pageable -> Device)"),
            (
                "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, std::array<char*, 3ul> >(int, at::native::CUDAFunctor_add<float>)",
                "vectorized_elementwise_kernel<4, CUDAFunctor_add<float>, array<char*, 3ul>>",
            ),
            (
                "void at::native::elementwise_kernel<128, 4, at::native::gpu_kernel_impl_nocast<at::native::BinaryFunctor<c10::BFloat16, c10::BFloat16, c10::BFloat16, at::native::MulFunctor<float> > >(at::TensorIteratorBase&)::{lambda(int)#1}>(int)",
                "elementwise_kernel<128, 4, gpu_kernel_impl_nocast<BinaryFunctor>>",
            ),
            (
                "void at::native::(anonymous namespace)::apply<128, at::native::GeluKernel(at::TensorIteratorBase&)::{lambda()#2}::operator()() const::{lambda(float)#1}>(int)",
                "apply<128, GeluKernel>",
            ),
            (
                "void at::native::apply<(int)128, at::native::direct_copy(at::TensorIteratorBase &)::[lambda() (instance 3)]::operator ()() const::[lambda(float) (instance 1)]>(int, T1)",
                "apply<128, direct_copy>",
            ),
        ];
        for (full, short) in cases {
            assert_eq!(short_kernel_name(full), short);
        }
    }
}

//! Kernel names for tables. C++ ones run to thousands of characters.

const LONGEST: usize = 100;

/// Leaves out the return type, parameters, namespaces, and templates within templates. What stands
/// in the outermost template stays, since it often is all that tells two kernels apart.
pub fn short_kernel_name(name: &str) -> String {
    let name = name
        .strip_prefix("void ")
        .unwrap_or(name)
        .replace("(anonymous namespace)::", "")
        .replace(") const", ")");
    if !name.contains("::") && !name.contains('<') && !name.ends_with(')')
        || name.contains(" (") && !name.contains('<')
    {
        return cut(name);
    }
    let (mut short, mut templates, mut brackets) = (String::new(), 0u32, 0u32);
    // Where the name that is being read began, outside and inside the outermost template.
    let mut starts = [0, 0];
    let mut rest = name.chars().peekable();
    while let Some(c) = rest.next() {
        match c {
            '(' | '{' => brackets += 1,
            ')' | '}' => brackets = brackets.saturating_sub(1),
            _ if brackets > 0 => {}
            '<' => {
                templates += 1;
                if templates == 1 {
                    short.push(c);
                    starts[1] = short.len();
                }
            }
            '>' if templates > 0 => {
                templates -= 1;
                if templates == 0 {
                    short.truncate(short.trim_end().len());
                    short.push(c);
                }
            }
            _ if templates > 1 => {}
            ':' if rest.next_if_eq(&':').is_some() => {
                // A lambda is known by the function that holds it.
                if !matches!(rest.peek(), Some('{')) && !rest.clone().take(8).eq("operator".chars())
                {
                    short.truncate(starts[templates as usize].min(short.len()));
                } else if rest.peek() == Some(&'o') {
                    rest.nth(7);
                }
            }
            ' ' if short.ends_with(' ') => {}
            _ => {
                short.push(c);
                if c == ',' {
                    short.extend(rest.next_if_eq(&' '));
                    starts[templates as usize] = short.len();
                }
            }
        }
    }
    cut(if short.trim().is_empty() { name } else { short.trim().into() })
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
                "vectorized_elementwise_kernel<4, CUDAFunctor_add, array>",
            ),
            (
                "void at::native::(anonymous namespace)::apply<128, at::native::GeluKernel(at::TensorIteratorBase&)::{lambda()#2}::operator()() const::{lambda(float)#1}>(int)",
                "apply<128, GeluKernel>",
            ),
        ];
        for (full, short) in cases {
            assert_eq!(short_kernel_name(full), short);
        }
    }
}

//! `einsum!`: reads the equation, and writes the calls from which the compiler works out the result's
//! type. `shapegrad::tensor::einsum` has those functions. The library reads the equation again when
//! it runs, as it must for a `Value`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use std::collections::BTreeMap;
use syn::parse::{Parse, ParseStream};
use syn::{Expr, LitStr, Token, punctuated::Punctuated, spanned::Spanned};

pub struct Call {
    equation: LitStr,
    operands: Punctuated<Expr, Token![,]>,
}

impl Parse for Call {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let equation = input.parse()?;
        input.parse::<Token![,]>()?;
        Ok(Self { equation, operands: Punctuated::parse_terminated(input)? })
    }
}

/// One tensor's labels. Without a `...`, all its letters count as `after` it.
struct Labels {
    before: Vec<char>,
    has_dots: bool,
    after: Vec<char>,
}

impl Labels {
    fn parse(text: &str) -> Result<Self, String> {
        let (before, after) = text.split_once("...").unwrap_or(("", text));
        let has_dots = text.contains("...");
        let labels =
            Self { before: before.chars().collect(), has_dots, after: after.chars().collect() };
        let odd = labels.letters().find(|letter| !letter.is_ascii_alphabetic());
        match odd {
            Some('.') => Err("dots come as one `...` for each tensor".into()),
            Some(other) => Err(format!("`{other}` is not a letter")),
            None => Ok(labels),
        }
    }

    fn letters(&self) -> impl Iterator<Item = char> {
        self.before.iter().chain(&self.after).copied()
    }
}

/// The labels of each operand, and of the result.
fn parse(text: &str, operands: usize) -> Result<(Vec<Labels>, Labels), String> {
    let text = text.replace(' ', "");
    let (left, right) = text.split_once("->").map_or((&*text, None), |(l, r)| (l, Some(r)));
    let inputs = left.split(',').map(Labels::parse).collect::<Result<Vec<_>, _>>()?;
    if inputs.len() != operands {
        return Err(format!("it names {} operands, but {operands} are given", inputs.len()));
    }
    let uses = |letter| inputs.iter().flat_map(Labels::letters).filter(|&l| l == letter).count();
    let once = ('A'..='z').filter(|&letter| uses(letter) == 1);
    let output = Labels::parse(right.unwrap_or(&format!("...{}", String::from_iter(once))))?;
    for letter in output.letters() {
        if uses(letter) == 0 {
            return Err(format!("`{letter}` is in the result, but in no operand"));
        }
        if output.letters().filter(|&other| other == letter).count() > 1 {
            return Err(format!("`{letter}` is in the result twice"));
        }
    }
    Ok((inputs, output))
}

/// A variable that the operands' expressions cannot see.
fn variable(name: impl std::fmt::Display) -> Ident {
    Ident::new(&format!("_{name}"), Span::mixed_site())
}

pub fn expand(Call { equation, operands }: Call) -> syn::Result<TokenStream> {
    let text = equation.value();
    let (inputs, output) = parse(&text, operands.len())
        .map_err(|reason| syn::Error::new(equation.span(), format!("einsum `{text}`: {reason}")))?;
    let [all, rest, axis, dots] = ["all", "rest", "axis", "dots"].map(variable);

    let mut steps = Vec::new();
    let mut letters: BTreeMap<char, Ident> = BTreeMap::new();
    for (position, (operand, labels)) in operands.iter().zip(&inputs).enumerate() {
        // An error in these steps is shown at the operand.
        let span = operand.span();
        let call = |function: TokenStream, arguments: &[&Ident]| {
            let here = |name: &&Ident| Ident::new(&name.to_string(), name.span().located_at(span));
            let arguments = arguments.iter().map(here);
            quote_spanned!(span=> ::shapegrad::tensor::einsum::#function(#(#arguments),*))
        };
        steps.push(match position {
            0 => quote!(let (#all, #rest) = ::shapegrad::tensor::einsum::Operands::new(#operand);),
            _ => quote!(let (#all, #rest) = #all.and(#operand);),
        });
        if !labels.has_dots {
            let rank = labels.after.len();
            let checked = call(quote_spanned!(span=> labelled::<#rank, _>), &[&rest]);
            steps.push(quote!(let #rest = #checked;));
        }
        let front = labels.before.iter().map(|&letter| (letter, quote_spanned!(span=> first)));
        let back = labels.after.iter().rev().map(|&letter| (letter, quote_spanned!(span=> last)));
        for (letter, end) in front.chain(back) {
            let taken = call(end, &[&rest]);
            let size = match letters.get(&letter) {
                Some(known) => call(quote_spanned!(span=> meet::<#letter, _, _>), &[known, &axis]),
                None => quote!(#axis),
            };
            let name = variable(format!("label{}", u32::from(letter)));
            steps.push(quote!(let (#axis, #rest) = #taken; let #name = #size;));
            letters.insert(letter, name);
        }
        if labels.has_dots {
            let together = match inputs[..position].iter().any(|earlier| earlier.has_dots) {
                true => call(quote_spanned!(span=> broadcast), &[&dots, &rest]),
                false => quote!(#rest),
            };
            steps.push(quote!(let #dots = #together;));
        }
    }

    let mut shape = match output.has_dots && inputs.iter().any(|input| input.has_dots) {
        true => quote!(#dots),
        false => quote!(::core::marker::PhantomData::<()>),
    };
    for name in output.before.iter().rev().map(|letter| &letters[letter]) {
        shape = quote!(::shapegrad::tensor::einsum::prepend(#name, #shape));
    }
    for name in output.after.iter().map(|letter| &letters[letter]) {
        shape = quote!(::shapegrad::tensor::einsum::append(#shape, #name));
    }
    Ok(quote!({ #(#steps)* #all.run(#equation, #shape) }))
}

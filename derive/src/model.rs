//! A struct or an enum as the derives see it.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use std::ops::Range;
use syn::ext::IdentExt;
use syn::{
    Attribute, Data, DeriveInput, Error, Fields, Generics, Ident, LitStr, Member, Result, Type,
};
use syn::{TypeParamBound, WherePredicate};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Part,
    Flatten,
    Buffer,
    /// Private to the library: a matrix with a row for each output.
    ByRows,
    State,
    Skip,
}

pub struct Field {
    pub member: Member,
    pub ty: Type,
    /// Its segment in a path.
    pub name: String,
    pub role: Role,
}

pub struct Variant {
    pub name: Ident,
    /// Which of the model's fields are its own.
    fields: Range<usize>,
}

pub struct Model {
    pub name: Ident,
    pub generics: Generics,
    /// For an enum, those of all its variants.
    pub fields: Vec<Field>,
    /// `None` for a struct.
    pub variants: Option<Vec<Variant>>,
}

impl Field {
    fn new(member: Member, field: &syn::Field) -> Result<Self> {
        let mut name = match &member {
            Member::Named(ident) => ident.unraw().to_string(),
            Member::Unnamed(index) => index.index.to_string(),
        };
        let mut role = Role::Part;
        for attribute in
            field.attrs.iter().filter(|attribute| attribute.path().is_ident("shapegrad"))
        {
            attribute.parse_nested_meta(|option| {
                let chosen = match option.path.to_token_stream().to_string().as_str() {
                    "rename" => {
                        return option.value()?.parse().map(|text: LitStr| name = text.value());
                    }
                    "skip" => Role::Skip,
                    "flatten" => Role::Flatten,
                    "buffer" => Role::Buffer,
                    "state" => Role::State,
                    "__by_rows" => Role::ByRows,
                    _ => {
                        let known = "`skip`, `rename = \"..\"`, `flatten`, `buffer` or `state`";
                        return Err(option.error(format!("unknown option: expected {known}")));
                    }
                };
                match std::mem::replace(&mut role, chosen) {
                    Role::Part => Ok(()),
                    _ => Err(option.error("a field takes only one option besides `rename`")),
                }
            })?;
        }
        Ok(Self { member, ty: field.ty.clone(), name, role })
    }

    /// Its variable in a `match`.
    pub fn binding(&self) -> Ident {
        format_ident!("__field_{}", self.member)
    }

    /// Whether it holds layers or tensors.
    pub fn is_part(&self) -> bool {
        !matches!(self.role, Role::Skip | Role::State)
    }
}

impl Variant {
    /// Matches the variant, and gives each of its `fields` its [`binding`](Field::binding) in this `mode`.
    pub fn pattern(&self, fields: &[Field], mode: &TokenStream) -> TokenStream {
        let (name, members) = (&self.name, fields.iter().map(|field| &field.member));
        let bindings = fields.iter().map(Field::binding);
        quote!(Self::#name { #(#members: #mode #bindings),* })
    }
}

fn refuse_options(attributes: &[Attribute]) -> Result<()> {
    match attributes.iter().find(|attribute| attribute.path().is_ident("shapegrad")) {
        Some(attribute) => Err(Error::new_spanned(attribute, "`#[shapegrad(..)]` goes on a field")),
        None => Ok(()),
    }
}

/// The fields of a struct, or of one variant.
fn parse_fields(all: &Fields) -> Result<Vec<Field>> {
    let mut fields: Vec<Field> = Vec::new();
    for (member, source) in all.members().zip(all) {
        let field = Field::new(member, source)?;
        let named = |field: &Field| !matches!(field.role, Role::Skip | Role::Flatten);
        if named(&field) && fields.iter().any(|other| named(other) && other.name == field.name) {
            let message = format!("two fields are named `{}`", field.name);
            return Err(Error::new_spanned(source, message));
        }
        fields.push(field);
    }
    Ok(fields)
}

impl Model {
    pub fn new(input: DeriveInput) -> Result<Self> {
        refuse_options(&input.attrs)?;
        let (fields, variants) = match &input.data {
            Data::Struct(data) => (parse_fields(&data.fields)?, None),
            Data::Enum(data) => {
                let (mut fields, mut variants) = (Vec::new(), Vec::new());
                for variant in &data.variants {
                    refuse_options(&variant.attrs)?;
                    let (start, mut own) = (fields.len(), parse_fields(&variant.fields)?);
                    // A variant that only wraps a part adds no segment, as `Some` does.
                    if let [Field { member: Member::Unnamed(_), name, role: role @ Role::Part, .. }] =
                        &mut own[..]
                        && name == "0"
                    {
                        *role = Role::Flatten;
                    }
                    fields.append(&mut own);
                    variants
                        .push(Variant { name: variant.ident.clone(), fields: start..fields.len() });
                }
                (fields, Some(variants))
            }
            Data::Union(_) => {
                return Err(Error::new_spanned(
                    &input.ident,
                    "a model must be a struct or an enum",
                ));
            }
        };
        Ok(Self { name: input.ident, generics: input.generics, fields, variants })
    }

    pub fn fields_of(&self, variant: &Variant) -> &[Field] {
        &self.fields[variant.fields.clone()]
    }

    /// Refuses an enum, for the `derive` that has this `reason` to.
    pub fn require_struct(&self, derive: &str, reason: &str) -> Result<()> {
        let message = format!("for `{derive}`, a model must be a struct: {reason}");
        self.variants.as_ref().map_or(Ok(()), |_| Err(Error::new_spanned(&self.name, message)))
    }

    /// The names of the traits that bound `parameter`, inline or in the `where` clause.
    pub fn bounds(&self, parameter: &Ident) -> Vec<String> {
        let inline =
            self.generics.type_params().filter(|p| p.ident == *parameter).map(|p| &p.bounds);
        let clauses = self.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        let clauses = clauses.filter_map(|predicate| match predicate {
            WherePredicate::Type(p) if *parameter == p.bounded_ty.to_token_stream().to_string() => {
                Some(&p.bounds)
            }
            _ => None,
        });
        let name = |bound: &TypeParamBound| match bound {
            TypeParamBound::Trait(bound) => Some(bound.path.segments.last()?.ident.to_string()),
            _ => None,
        };
        inline.chain(clauses).flatten().filter_map(name).collect()
    }

    /// The first type parameter with this bound.
    pub fn parameter(&self, bound: &str) -> Option<&Ident> {
        let mut names = self.generics.type_params().map(|parameter| &parameter.ident);
        names.find(|name| self.bounds(name).iter().any(|found| found == bound))
    }

    /// The impl's generics, each followed by a comma; the type; and the same for its `where` clause.
    pub fn header(&self) -> [TokenStream; 3] {
        let (generics, arguments, clause) = self.generics.split_for_impl();
        let without_defaults: Generics = syn::parse_quote!(#generics);
        let (name, generics) = (&self.name, without_defaults.params.iter());
        let predicates = clause.iter().flat_map(|clause| &clause.predicates);
        [quote!(#(#generics,)*), quote!(#name #arguments), quote!(#(#predicates,)*)]
    }

    /// The types of the parts that depend on a type parameter, and so need a bound in an impl. A
    /// mistake in any other part is reported at the field.
    pub fn generic_parts(&self) -> impl Iterator<Item = &Type> {
        let parts = self.fields.iter().filter(|field| field.is_part()).map(|field| &field.ty);
        parts.filter(|ty| {
            self.generics.type_params().any(|p| mentions(ty.to_token_stream(), &p.ident))
        })
    }
}

pub fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        proc_macro2::TokenTree::Ident(ident) => ident == *name,
        proc_macro2::TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}

//! The relations between shapes, written out for each rank or pair of ranks.

const MAX_RANK: usize = 8;

/// `["A0", "A1", ..]`
fn axes(letter: char, rank: usize) -> Vec<String> {
    (0..rank).map(|axis| format!("{letter}{axis}")).collect()
}

fn list(items: &[String]) -> String {
    items.iter().map(|item| format!("{item}, ")).collect()
}

fn tuple(parts: &[&[String]]) -> String {
    format!("({})", list(&parts.concat()))
}

/// One impl. It is hidden from rustc's suggestions, so an error shows the trait's own message.
fn implement(generics: &[&[String]], header: String, bounds: &[String], body: String) -> String {
    let generics: String = generics.concat().iter().map(|axis| format!("{axis}: Axis, ")).collect();
    let bounds = list(bounds);
    format!(
        "#[doc(hidden)] #[diagnostic::do_not_recommend] \
         impl<{generics}> {header} where {bounds} {{ {body} }}\n"
    )
}

/// `Axis: Relation<Other>` for the axes that pair up from the right.
fn pairwise(a: &[String], relation: &str, b: &[String]) -> Vec<String> {
    a.iter().rev().zip(b.iter().rev()).map(|(a, b)| format!("{a}: {relation}<{b}>")).collect()
}

fn has_axis(a: &[String], index: usize, name: isize) -> String {
    let (before, after) = (&a[..index], &a[index + 1..]);
    let body = format!(
        "const INDEX: usize = {index}; type At = {}; type Before = {}; type After = {}; \
         type Without = {}; type With<N: Axis> = {};",
        a[index],
        tuple(&[before]),
        tuple(&[after]),
        tuple(&[before, after]),
        tuple(&[before, &["N".to_string()], after]),
    );
    implement(&[a], format!("HasAxis<{name}> for {}", tuple(&[a])), &[], body)
}

fn flattens(a: &[String], index: usize, name: isize) -> String {
    let (kept, merged) = a.split_at(index);
    let product = merged[1..].iter().fold(merged[0].clone(), |a, b| format!("Times<{a}, {b}>"));
    let factors = merged.iter().filter(|_| merged.len() > 1);
    let bounds: Vec<String> = factors.map(|axis| format!("{axis}: Extent")).collect();
    let body = format!("type Output = {};", tuple(&[kept, &[product]]));
    implement(&[a], format!("Flattens<{name}> for {}", tuple(&[a])), &bounds, body)
}

fn has_gap(a: &[String], index: usize, name: isize) -> String {
    let with = tuple(&[&a[..index], &["N".to_string()], &a[index..]]);
    let body = format!("const INDEX: usize = {index}; type Insert<N: Axis> = {with};");
    implement(&[a], format!("HasGap<{name}> for {}", tuple(&[a])), &[], body)
}

fn last_axis(a: &[String]) -> String {
    let (lead, last) = a.split_at(a.len() - 1);
    let split = format!("type Lead = {}; type Last = {};", tuple(&[lead]), last[0]);
    let then = format!("type Then<N: Axis> = {};", tuple(&[lead, &["N".to_string()]]));
    implement(&[a], format!("Split for {}", tuple(&[a])), &[], split)
        + &implement(&[lead], format!("Lead for {}", tuple(&[lead])), &[], then)
}

/// The axes that `a` and `b` broadcast to: the longer one's extra axes, then the pairs that meet.
fn broadcast_axes(a: &[String], b: &[String]) -> Vec<String> {
    let shared = a.len().min(b.len());
    let longer = if a.len() > b.len() { a } else { b };
    let met = (a[a.len() - shared..].iter().zip(&b[b.len() - shared..]))
        .map(|(a, b)| format!("<{a} as Meet<{b}>>::Output"));
    longer[..longer.len() - shared].iter().cloned().chain(met).collect()
}

fn broadcast(a: &[String], b: &[String]) -> String {
    let body = format!("type Output = {};", tuple(&[&broadcast_axes(a, b)]));
    let header = format!("Broadcast<{}> for {}", tuple(&[b]), tuple(&[a]));
    implement(&[a, b], header, &pairwise(a, "Meet", b), body)
}

fn join(a: &[String], b: &[String]) -> String {
    let header = format!("Join<{}> for {}", tuple(&[b]), tuple(&[a]));
    implement(&[a, b], header, &[], format!("type Output = {};", tuple(&[a, b])))
}

fn same_shape(a: &[String], b: &[String]) -> String {
    let header = format!("Alike<{}> for {}", tuple(&[b]), tuple(&[a]));
    implement(&[a, b], header, &pairwise(a, "Same", b), String::new())
}

/// NumPy's rule: a vector loses its axis, and the axes before a matrix's two broadcast.
fn matmul(a: &[String], b: &[String]) -> String {
    let (a_batch, a_matrix) = a.split_at(a.len().saturating_sub(2));
    let (b_batch, b_matrix) = b.split_at(b.len().saturating_sub(2));
    let (rows, left) = a_matrix.split_at(a_matrix.len() - 1);
    let (right, columns) = b_matrix.split_at(1);
    let output = tuple(&[&broadcast_axes(a_batch, b_batch), rows, columns]);
    let body =
        format!("type Left = {}; type Right = {}; type Output = {output};", left[0], right[0]);
    let header = format!("MatMul<{}> for {}", tuple(&[b]), tuple(&[a]));
    implement(&[a, b], header, &pairwise(a_batch, "Meet", b_batch), body)
}

pub fn impls() -> String {
    let mut source = String::new();
    for rank in 0..=MAX_RANK {
        let a = &axes('A', rank);
        for index in 0..rank {
            for name in [index as isize, index as isize - rank as isize] {
                source += &(has_axis(a, index, name) + &flattens(a, index, name));
            }
        }
        for index in (0..=rank).filter(|_| rank < MAX_RANK) {
            source += &has_gap(a, index, index as isize);
            source += &has_gap(a, index, index as isize - rank as isize - 1);
        }
        if rank > 0 {
            source += &last_axis(a);
        }
        source += &same_shape(a, &axes('B', rank));
        for other in 0..=MAX_RANK {
            let b = &axes('B', other);
            source += &broadcast(a, b);
            if rank + other <= MAX_RANK {
                source += &join(a, b);
            }
            if rank > 0 && other > 0 {
                source += &matmul(a, b);
            }
        }
    }
    source
}

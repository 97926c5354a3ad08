//! Arrow's lists to and from their [text form](yokedb_ir::list).

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericListArray, GenericListViewArray, ListArray, OffsetSizeTrait};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType as ArrowType;
use yokedb_ir::column::Column;
use yokedb_ir::{DataType, Error, Result, Value, list};

use super::{export, import};
use crate::encode;

pub(super) fn piece(element: DataType, array: &dyn Array, nulls: Option<&NullBuffer>) -> Result<Column> {
    let (values, mut stretches) = stretches(array)?;
    nulls.iter().for_each(|nulls| (!nulls.inner()).set_indices().for_each(|row| stretches[row] = 0..0));
    let used = || stretches.iter().filter(|stretch| !stretch.is_empty());
    let first = used().map(|stretch| stretch.start).min().unwrap_or(0);
    let end = used().map(|stretch| stretch.end).max().unwrap_or(0);
    let elements = import::piece(element, &values.slice(first, end - first))?;
    let (mut all, mut ends) = (String::new(), vec![0]);
    for stretch in stretches {
        stretch.for_each(|at| list::push(&mut all, &import::value(&elements, at - first), element));
        ends.push(all.len());
    }
    encode::strings(array.len(), nulls, |row| &all.as_bytes()[ends[row]..ends[row + 1]])
}

/// The elements of all lists, and those of each.
pub(super) fn stretches(array: &dyn Array) -> Result<(&ArrayRef, Vec<Range<usize>>)> {
    Ok(match array.data_type() {
        ArrowType::List(_) => of_list(array.as_list::<i32>()),
        ArrowType::LargeList(_) => of_list(array.as_list::<i64>()),
        ArrowType::ListView(_) => of_view(array.as_list_view::<i32>()),
        ArrowType::LargeListView(_) => of_view(array.as_list_view::<i64>()),
        &ArrowType::FixedSizeList(_, len) => {
            let stretch = |row| row * len as usize..(row + 1) * len as usize;
            (array.as_fixed_size_list().values(), (0..array.len()).map(stretch).collect())
        }
        other => return Err(Error::unsupported(format_args!("the Arrow type {other} as a list"))),
    })
}

fn of_list<O: OffsetSizeTrait>(array: &GenericListArray<O>) -> (&ArrayRef, Vec<Range<usize>>) {
    (array.values(), array.value_offsets().windows(2).map(|ends| ends[0].as_usize()..ends[1].as_usize()).collect())
}

fn of_view<O: OffsetSizeTrait>(array: &GenericListViewArray<O>) -> (&ArrayRef, Vec<Range<usize>>) {
    let stretch = |(start, len): (&O, &O)| start.as_usize()..start.as_usize() + len.as_usize();
    (array.values(), array.value_offsets().iter().zip(array.value_sizes()).map(stretch).collect())
}

pub(super) fn array(element: DataType, lists: &[&[u8]], nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let (mut values, mut lens) = (Vec::<Value>::new(), Vec::new());
    for bytes in lists {
        let before = values.len();
        values.extend(list::elements(std::str::from_utf8(bytes).unwrap_or_default(), element));
        lens.push(values.len() - before);
    }
    let elements = export::array(&encode::values(element, &Vec::from_iter(&values))?, element, 0..values.len())?;
    let field = Arc::new(export::element_field(element));
    let array = ListArray::try_new(field, OffsetBuffer::from_lengths(lens), elements, nulls);
    Ok(Arc::new(array.map_err(|error| Error::internal(error.to_string()))?))
}

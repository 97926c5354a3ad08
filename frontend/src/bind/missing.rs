//! DuckDB's functions that are known to be missing, so that they are refused and not called unknown.

const NAMES: &str = "
    aggregate alias bit_position bitstring bitstring_agg columns constant_or_null equi_width_bins error get_bit
    grouping grouping_id hash histogram histogram_exact left_grapheme map nanosecond normalized_interval path_join
    pg_typeof reduce right_grapheme row set_bit setseed substring_grapheme uuidv7";

const FAMILIES: &str = "
    approx_ array_ current_ enum_ icu_ json_ list_ map_ md5_ parse_ struct_ union_ uuid_ variant_ from_json row_to_json";

/// Asked only of a name in lower case that no function has.
pub(super) fn is_missing(name: &str) -> bool {
    NAMES.split_whitespace().any(|known| known == name)
        || FAMILIES.split_whitespace().any(|prefix| name.starts_with(prefix))
}

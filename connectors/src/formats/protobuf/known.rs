//! Files that Confluent's clients import without registering them, since each client has its own copy.

const GOOGLE: &str = "package google.type;";

/// Each one's name, package and definitions.
const FILES: [(&str, &str, &str); 6] = [
    (
        "confluent/meta.proto",
        "package confluent;",
        r#"import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type;",
        "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    ("google/type/date.proto", GOOGLE, "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    ("google/type/latlng.proto", GOOGLE, "message LatLng { double latitude = 1; double longitude = 2; }"),
    (
        "google/type/money.proto",
        GOOGLE,
        "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        GOOGLE,
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

pub(super) fn text_of(name: &str) -> Option<String> {
    let (_, package, definitions) = FILES.iter().find(|(known, ..)| *known == name)?;
    Some(format!(r#"syntax = "proto3"; {package} {definitions}"#))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::protobuf::files::compile;
    use crate::formats::registry::{Document, SchemaText};

    #[test]
    fn a_registered_schema_may_import_them_with_no_reference() {
        let imports = String::from_iter(FILES.map(|(name, ..)| format!("import \"{name}\";")));
        let text = format!(
            r#"syntax = "proto3"; {imports}
            message M {{
              int32 n = 1 [(confluent.field_meta) = {{ params: [{{ key: "connect.type", value: "int16" }}] }}];
              confluent.type.Decimal total = 2;
              google.type.Date day = 3;
            }}"#
        );
        let documents = vec![Document { name: "(schema)".into(), text, references: Vec::new() }];
        let file = compile(&SchemaText { language: "PROTOBUF".into(), documents }).unwrap();
        assert_eq!(file.messages().next().unwrap().fields().len(), 3);
    }
}

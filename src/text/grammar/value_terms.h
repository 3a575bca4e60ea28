// Turns schemas into grammar terms.

#pragma once

#include <functional>
#include <vector>

#include "text/grammar/characters.h"
#include "text/grammar/schema.h"

namespace ridge::grammar {

// White space between two pieces of JSON. It is short, so that a model cannot stall in it.
Term gap(Terms& terms);

enum class PropertyOrder { AsListed, Any };

enum class Notation {
  Standard,  // JSON
  Gemma,     // bare names, unescaped strings between kGemmaQuote, and no white space
};

// How values are written, and how closely they follow their schema.
struct ValueStyle {
  PropertyOrder order = PropertyOrder::AsListed;
  Notation notation = Notation::Standard;
  bool follows_patterns = true;
};

// How an object is written, after its opening.
struct ObjectSyntax {
  std::function<Term(Term name, SchemaId value)> member;
  Spelling names = Spelling::Escaped;
  Term other_names = kAnything;  // a limit on names that the schema does not list
  Term separator = kEmpty;
  Term closing = kNothing;
};

// The texts of the values that a schema admits. It and the schema must outlive all matches against its terms.
class ValueTerms {
 public:
  ValueTerms(Terms& terms, const Schema& schema, ValueStyle style);
  ValueTerms(const ValueTerms&) = delete;
  ValueTerms& operator=(const ValueTerms&) = delete;

  const Schema& schema() const { return schema_; }

  // The schema's values, in the notation.
  Term json(SchemaId id) const { return values_[id]; }
  Term json(SchemaId id, Types types);
  // The schema's strings, without quotes.
  Term strings(SchemaId id, Spelling spelling);
  // The schema's objects in any syntax, but for those given by enum or const.
  Term objects(SchemaId id, const ObjectSyntax& syntax);

 private:
  struct Object;
  struct Progress;

  void find_possible_values();
  bool has_container(const Shape& shape);
  Term scalars(const Shape& shape, Types types);
  Term strings(const Shape& shape, Spelling spelling);
  std::vector<const Json*> listed_values(const Shape& shape, Types types);
  Term quoted(Term text);
  Term named(Term name);
  Term literal(const Json& value);
  Term array(const Shape& shape);
  Term object(const Shape& shape, const ObjectSyntax& syntax);
  Term other_names(const Shape& shape, const ObjectSyntax& syntax);
  Term members(const std::shared_ptr<const Object>& object, const Progress& progress);

  Terms& terms_;
  const Schema& schema_;
  PropertyOrder order_;
  Notation notation_;
  bool follows_patterns_;
  Spelling spelling_;
  Term gap_;
  ObjectSyntax object_syntax_;  // in the notation
  std::vector<Term> values_;    // by id
};

}  // namespace ridge::grammar

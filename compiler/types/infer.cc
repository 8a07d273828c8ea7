// Type inference, by unification over the whole module.
//
// Every node gets a term, and a type that is not stated is a hole. Most rules only say that two
// terms are equal. An operator's rule cannot run backward, so its call waits until the types of its
// arguments are known: in
//
//   let %f = fn (%x) { negative(%x) };
//   %f(1f)
//
// the call on the second line fills the hole of %x, and that wakes the `negative`. A function is
// polymorphic only if it declares type parameters. Otherwise all of its calls share one type.

#include "compiler/types/infer.h"

#include <algorithm>
#include <deque>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>

#include "base/status.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/scopes.h"
#include "compiler/graph/walk.h"
#include "compiler/types/coverage.h"
#include "compiler/types/declarations.h"
#include "compiler/types/memory_types.h"
#include "compiler/types/unifier.h"

namespace tenon::graph {
namespace {

// Each round carries open extents one step backward. What is still narrow after the last is safe,
// since it is checked at run time.
constexpr int kMaxRounds = 8;

// Bounds the memory of a module's types: this many parts, and a few more for each node.
constexpr int64_t kTypeAllowance = 2'000'000;
constexpr int64_t kTypeAllowancePerNode = 16;

// A global function.
struct Definition {
  std::string name;
  Exprs order;  // Its nodes, in post-order.
};

// Callees come first where they can, so that a polymorphic function's result is known at its calls.
std::vector<Definition> CalleesFirst(const Module& module) {
  std::vector<Definition> done;
  std::set<std::string> seen;
  std::vector<std::pair<Definition, size_t>> path;  // Each with its next node.
  const auto enter = [&](const std::string& name) {
    const auto found = module.functions.find(name);
    if (found == module.functions.end() || !seen.insert(name).second) return;
    path.emplace_back(Definition{name, PostOrder(found->second)}, 0);
  };
  for (const auto& [name, function] : module.functions) {
    for (enter(name); !path.empty();) {
      auto& [definition, next] = path.back();
      if (next == definition.order.size()) {
        done.push_back(std::move(definition));
        path.pop_back();
      } else if (const auto* global = definition.order[next++]->As<Global>()) {
        enter(global->name);
      }
    }
  }
  return done;
}

std::string NameOfCallee(const Node& callee) {
  if (const auto* global = callee.As<Global>()) return "@" + global->name;
  if (const auto* variable = callee.As<Variable>()) return "%" + variable->name;
  return "the function";
}

int64_t PartCount(const Type& type) {
  int64_t count = 1;
  for (const Type& part : type.parts) count += PartCount(part);
  return count;
}

class Inference {
 public:
  Inference(const Module& module, const std::vector<Definition>& definitions, Widenings& widenings)
      : module_(module),
        definitions_(definitions),
        constructors_(ConstructorsOf(module)),
        unifier_(widenings),
        terms_(definitions.size()) {}

  absl::Status Solve() {
    for (current_ = 0; current_ < definitions_.size(); ++current_) {
      globals_[definitions_[current_].name] = Declared(*definitions_[current_].order.back());
    }
    for (const auto& [name, function] : module_.loop_functions) {
      globals_[name] = unifier_.Add(function.type());
    }
    for (current_ = 0; current_ < definitions_.size(); ++current_) {
      TENON_RETURN_IF_ERROR(Constrain(definitions_[current_].order));
    }
    const auto stuck = std::ranges::find(waiting_, false, &Waiting::done);
    if (stuck == waiting_.end()) return absl::OkStatus();
    return stuck->node->origin.Blame(
        InputError("the types of this call's arguments are not known; state the types of the ",
                   "parameters that they come from"));
  }

  absl::StatusOr<Module> Typed() {
    Module typed = module_;
    for (current_ = 0; current_ < definitions_.size(); ++current_) {
      Expr& function = typed.functions[definitions_[current_].name];
      const auto retype = [&](const Expr& node, Exprs operands) {
        return Retyped(*node, std::move(operands));
      };
      TENON_ASSIGN_OR_RETURN(function, Rewrite(function, retype));
      // A type parameter may have leaked into a function that does not declare it.
      TENON_RETURN_IF_ERROR(CheckDeclarations(function, typed));
    }
    return typed;
  }

 private:
  // A call whose rule needs the types of its arguments.
  struct Waiting {
    const Node* node;
    Terms arguments;
    Term result;
    bool done = false;
  };

  absl::Status Constrain(const Exprs& order) {
    // Variables get their types as soon as their values have them, and so before their uses.
    std::unordered_map<const Node*, std::vector<const Node*>> binders;
    for (const Expr& node : order) {
      if (node->Is<Let>() && node->operands[0]->Is<Function>()) {
        TENON_RETURN_IF_ERROR(Blame(*node, BindLet(*node)));
      } else if (node->Is<Let>() || node->Is<Match>()) {
        binders[node->operands[0].get()].push_back(node.get());
      }
    }
    for (const Expr& node : order) {
      const absl::StatusOr<Term> term = TermFor(*node);
      TENON_RETURN_IF_ERROR(Blame(*node, term.status()));
      terms_[current_][node.get()] = *term;
      if (const auto found = binders.find(node.get()); found != binders.end()) {
        for (const Node* binder : found->second) {
          TENON_RETURN_IF_ERROR(
              Blame(*binder, binder->Is<Let>() ? BindLet(*binder) : BindPatterns(*binder)));
        }
      }
      while (const std::optional<int> ticket = unifier_.TakeReady()) {
        TENON_RETURN_IF_ERROR(Blame(*waiting_[*ticket].node, Attempt(*ticket)));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Blame(const Node& node, const absl::Status& status) const {
    if (!unifier_.overflowed()) return node.origin.Blame(status);
    return node.origin.Blame(
        InputError("a type here is too large, or nests more than ", kMaxNesting, " deep"));
  }

  // `what` names the value that is found. It is joined only for an error.
  template <typename... What>
  absl::Status Expect(Term expected, Term found, const What&... what) {
    if (unifier_.Unify(expected, found)) return absl::OkStatus();
    const Type wanted = unifier_.Resolve(expected);
    const Type given = unifier_.Resolve(found);
    if (!wanted.is_known() || !given.is_known()) {
      return InputError(what..., " would need a type that contains itself");
    }
    return InputError(what..., " must be ", wanted, ", and is ", given);
  }

  // The term of a variable or a function, from what is stated of it.
  Term Declared(const Node& node) {
    if (const auto known = terms_[current_].find(&node); known != terms_[current_].end()) {
      return known->second;
    }
    const auto* function = node.As<Function>();
    if (function == nullptr) return terms_[current_][&node] = unifier_.Add(node.type);
    Terms parts;
    for (const Expr& parameter : node.parameters()) parts.push_back(Declared(*parameter));
    parts.push_back(unifier_.Add(function->result));
    return terms_[current_][&node] = unifier_.Compose(
               {.kind = Type::Kind::kFunction, .parameters = function->type_parameters}, parts);
  }

  Term Use(const Expr& operand) { return unifier_.Instantiate(terms_[current_].at(operand.get())); }

  Terms Use(std::span<const Expr> operands) {
    Terms terms;
    for (const Expr& operand : operands) terms.push_back(Use(operand));
    return terms;
  }

  Term TupleOf(Terms fields) { return unifier_.Compose(Type::TupleOf({}), std::move(fields)); }
  Term ReferenceTo(Term value) { return unifier_.Compose({Type::Kind::kReference}, {value}); }

  absl::Status BindLet(const Node& let) {
    const Node& variable = *let.operands[1];
    Term value = Declared(*let.operands[0]);
    if (variable.type.is_known() && variable.type.parameters.empty()) {
      value = unifier_.Instantiate(value);
    }
    return Expect(Declared(variable), value, NameOfCallee(variable));
  }

  absl::Status BindPatterns(const Node& match) {
    const Term subject = Use(match.operands[0]);
    const std::vector<Region> clauses = RegionsOf(match);
    for (size_t i = 0; i < clauses.size(); ++i) {
      std::span<const Expr> variables = clauses[i].variables;
      TENON_RETURN_IF_ERROR(BindPattern(match.As<Match>()->patterns[i], subject, variables));
    }
    return absl::OkStatus();
  }

  // Takes the pattern's variables from the front of `variables`.
  absl::Status BindPattern(const Pattern& pattern, Term subject, std::span<const Expr>& variables) {
    if (pattern.kind == Pattern::Kind::kWildcard) return absl::OkStatus();
    if (pattern.kind == Pattern::Kind::kVariable) {
      const Node& variable = *variables.front();
      variables = variables.subspan(1);
      return Expect(Declared(variable), subject, NameOfCallee(variable));
    }
    Terms fields(pattern.fields.size());
    Term whole = 0;
    if (pattern.kind == Pattern::Kind::kTuple) {
      for (Term& field : fields) field = unifier_.Hole();
      whole = TupleOf(fields);
    } else {
      TENON_ASSIGN_OR_RETURN(whole, InstantiateConstructor(pattern.constructor, fields));
    }
    TENON_RETURN_IF_ERROR(Expect(whole, subject, "what a pattern is matched with"));
    for (size_t i = 0; i < fields.size(); ++i) {
      TENON_RETURN_IF_ERROR(BindPattern(pattern.fields[i], fields[i], variables));
    }
    return absl::OkStatus();
  }

  // Fills `fields`, whose size is the number that are given, and returns the data type.
  absl::StatusOr<Term> InstantiateConstructor(const std::string& name, Terms& fields) {
    const auto found = constructors_.find(name);
    if (found == constructors_.end()) return InputError("there is no constructor ", name);
    const ConstructorEntry& entry = found->second;
    if (entry.fields().size() != fields.size()) {
      return InputError(name, " has ", entry.fields().size(), " fields, and is given ",
                        fields.size());
    }
    Substitution substitution;
    Terms arguments;
    for (const std::string& parameter : entry.type->parameters) {
      arguments.push_back(substitution[parameter] = unifier_.Hole());
    }
    for (size_t i = 0; i < fields.size(); ++i) {
      fields[i] = unifier_.Add(entry.fields()[i], substitution);
    }
    return unifier_.Compose({.kind = Type::Kind::kData, .name = entry.type_name}, arguments);
  }

  absl::StatusOr<Term> TermFor(const Node& node) {
    TENON_RETURN_IF_ERROR(CheckLoopFunctionUses(node));
    if (node.Is<Variable>() || node.is_constant()) return Declared(node);
    if (node.Is<Tuple>()) return TupleOf(Use(node.operands));
    if (node.Is<Let>()) return Use(node.body());
    if (node.Is<Call>()) return Apply(*node.operands[0], Use(node.operands));
    if (node.Is<If>() || node.Is<Match>()) return Choice(node);
    if (const auto* call = node.As<BuiltinCall>()) return BuiltinTerm(node, call->builtin);
    if (const auto* global = node.As<Global>()) {
      if (!globals_.contains(global->name)) return InputError("there is no @", global->name);
      return globals_.at(global->name);
    }
    if (const auto* construct = node.As<Construct>()) {
      Terms fields(node.operands.size());
      TENON_ASSIGN_OR_RETURN(const Term data,
                             InstantiateConstructor(construct->constructor, fields));
      for (size_t i = 0; i < fields.size(); ++i) {
        TENON_RETURN_IF_ERROR(Expect(fields[i], Use(node.operands[i]), "field ", i + 1, " of ",
                                     construct->constructor));
      }
      return data;
    }
    if (node.Is<Function>()) {
      const Term function = Declared(node);
      TENON_RETURN_IF_ERROR(
          Expect(unifier_.Parts(function).back(), Use(node.body()), "the function's result"));
      return function;
    }
    return Defer(node);
  }

  absl::Status CheckLoopFunctionUses(const Node& node) const {
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const auto* global = node.operands[i]->As<Global>();
      const bool is_loop = global != nullptr && module_.loop_functions.contains(global->name);
      if (i == 0 && node.Calls(Builtin::kCallLowered)) {
        if (!is_loop) return InputError("call_lowered takes a loop function");
      } else if (is_loop && (i != 0 || !node.Calls(Builtin::kInvoke))) {
        return InputError("@", global->name, " is a loop function; call it with call_lowered");
      }
    }
    return absl::OkStatus();
  }

  // `terms` are the callee's, then the arguments'.
  absl::StatusOr<Term> Apply(const Node& callee, const Terms& terms) {
    const std::string name = NameOfCallee(callee);
    if (!unifier_.Head(terms[0]).is_known()) {
      Terms holes(terms.size());
      for (Term& hole : holes) hole = unifier_.Hole();
      unifier_.Unify(terms[0], unifier_.Compose({Type::Kind::kFunction}, holes));
    }
    if (!unifier_.Head(terms[0]).is_function()) {
      return InputError("only a function can be called, and this is ", unifier_.Resolve(terms[0]));
    }
    const Terms parts = unifier_.Parts(terms[0]);
    if (parts.size() != terms.size()) {
      return InputError(name, " takes ", parts.size() - 1, " arguments, and has ",
                        terms.size() - 1);
    }
    for (size_t i = 1; i < terms.size(); ++i) {
      TENON_RETURN_IF_ERROR(Expect(parts[i - 1], terms[i], "argument ", i, " of ", name));
    }
    return parts.back();
  }

  // An if or a match.
  absl::StatusOr<Term> Choice(const Node& node) {
    if (const auto* match = node.As<Match>(); match == nullptr) {
      TENON_RETURN_IF_ERROR(
          Expect(unifier_.Add(Type::Of({kBool, {}})), Use(node.operands[0]), "the condition"));
    } else if (match->complete) {
      TENON_RETURN_IF_ERROR(CheckCoverage(match->patterns, constructors_));
    }
    const Term result = unifier_.Hole();
    int position = 0;
    for (const Region& branch : RegionsOf(node)) {
      TENON_RETURN_IF_ERROR(Expect(result, Use(branch.body), "branch ", ++position));
    }
    return result;
  }

  absl::StatusOr<Term> BuiltinTerm(const Node& node, Builtin builtin) {
    const Terms arguments = Use(node.operands);
    const std::string_view name = SpecOf(builtin).name;
    switch (builtin) {
      case Builtin::kOnDevice:
      case Builtin::kDeviceCopy:
        return arguments[0];
      case Builtin::kRef: {
        const Term value = unifier_.Hole();
        TENON_RETURN_IF_ERROR(Expect(value, arguments[0], "the value"));
        return ReferenceTo(value);
      }
      case Builtin::kRefRead:
      case Builtin::kRefWrite: {
        if (unifier_.Head(arguments[0]).kind != Type::Kind::kReference) {
          TENON_RETURN_IF_ERROR(
              Expect(ReferenceTo(unifier_.Hole()), arguments[0], "argument 1 of ", name));
        }
        const Term value = unifier_.Parts(arguments[0])[0];
        if (builtin == Builtin::kRefRead) return value;
        TENON_RETURN_IF_ERROR(Expect(value, arguments[1], "the value that is written"));
        return TupleOf({});
      }
      case Builtin::kCallLowered:
        return Apply(*node.operands[0], arguments);
      case Builtin::kKill:
        return TupleOf({});
      case Builtin::kAllocTensor:
        TENON_RETURN_IF_ERROR(
            Expect(unifier_.Add(StorageType()), arguments[0], "argument 1 of ", name));
        return Defer(node);
      default:
        return Defer(node);
    }
  }

  absl::StatusOr<Term> Defer(const Node& node) {
    const Term result = unifier_.Hole();
    waiting_.push_back({&node, Use(node.operands), result});
    TENON_RETURN_IF_ERROR(Attempt(static_cast<int>(waiting_.size()) - 1));
    return result;
  }

  // Applies a waiting call's rule, or else waits for the next of its holes.
  absl::Status Attempt(int ticket) {
    Waiting& call = waiting_[ticket];
    const Node& node = *call.node;
    const bool invokes = node.Calls(Builtin::kInvoke);
    for (const Term argument : std::span(call.arguments).subspan(invokes ? 1 : 0)) {
      // A projection needs to know only that its operand is a tuple.
      if (node.Is<Projection>() && unifier_.Head(argument).is_known()) break;
      if (const std::optional<Term> hole = unifier_.FirstHole(argument)) {
        unifier_.Await(*hole, ticket);
        return absl::OkStatus();
      }
    }
    call.done = true;
    TENON_ASSIGN_OR_RETURN(const Term result,
                           invokes ? Invoke(node, call.arguments) : Compute(node, call.arguments));
    return Expect(call.result, result, "the result of this call");
  }

  absl::StatusOr<Term> Compute(const Node& node, const Terms& arguments) {
    if (const auto* projection = node.As<Projection>()) {
      const Terms& fields = unifier_.Parts(arguments[0]);
      if (unifier_.Head(arguments[0]).is_tuple() && projection->field < std::ssize(fields)) {
        return fields[projection->field];
      }
      return InputError(unifier_.Resolve(arguments[0]), " has no field ", projection->field);
    }
    std::vector<Type> types;
    for (const Term argument : arguments)
      types.push_back(WithNewSymbols(unifier_.Resolve(argument)));
    if (unifier_.overflowed()) return InputError();  // Blame has the words.
    const auto* call = node.As<OpCall>();
    TENON_ASSIGN_OR_RETURN(const Type type, call != nullptr
                                                ? ResultType(*call, types)
                                                : MemoryResultType(*node.As<BuiltinCall>(), types));
    return unifier_.Add(type);
  }

  absl::StatusOr<Term> Invoke(const Node& node, const Terms& arguments) {
    for (const Term list : {arguments[1], arguments[2]}) {
      const Type type = unifier_.Resolve(list);
      if (!type.is_tuple() || !std::ranges::all_of(type.parts, &Type::is_tensor)) {
        return InputError("vm.invoke_tvm_op takes tuples of tensors, and is given ", type);
      }
    }
    Terms call = unifier_.Parts(arguments[1]);
    call.insert(call.begin(), arguments[0]);
    TENON_ASSIGN_OR_RETURN(const Term result, Apply(*node.operands[0], call));
    const Terms& outputs = unifier_.Parts(arguments[2]);
    TENON_RETURN_IF_ERROR(
        Expect(outputs.size() == 1 ? outputs[0] : arguments[2], result, "the function's result"));
    return TupleOf({});
  }

  absl::StatusOr<Expr> Retyped(const Node& node, Exprs operands) {
    // A result that was used before its rule ran may be typed more loosely than the rule has it.
    if (const auto* call = node.As<OpCall>()) {
      return MakeOpCall(*call->op, std::move(operands), call->attributes, node.origin);
    }
    // Nothing looks at a value whose type is still open, as the elements of an empty list are.
    Type type = WithNewSymbols(unifier_.Resolve(terms_[current_].at(&node), Type::TupleOf({})));
    TENON_RETURN_IF_ERROR(Blame(node, absl::OkStatus()));
    allowance_ += kTypeAllowancePerNode - PartCount(type);
    if (allowance_ < 0) return Blame(node, InputError("the module's types are too large"));

    Node::Payload payload = node.payload;
    if (auto* function = std::get_if<Function>(&payload)) {
      function->result = type.parts.back();
      const size_t outputs = function->result.is_tuple() ? function->result.parts.size() : 1;
      if (!function->output_names.empty() && function->output_names.size() != outputs) {
        return Blame(node, InputError("the function has ", outputs,
                                      " outputs, and needs as many different names, or none"));
      }
    }
    if (node.Is<Tuple>()) type = Type::TupleOf(TypesOf(operands));
    return MakeNode(std::move(payload), std::move(operands), std::move(type), node.origin);
  }

  const Module& module_;
  const std::vector<Definition>& definitions_;
  const Constructors constructors_;
  Unifier unifier_;
  std::map<std::string, Term> globals_;
  std::vector<std::unordered_map<const Node*, Term>> terms_;  // For each definition.
  size_t current_ = 0;
  std::deque<Waiting> waiting_;
  int64_t allowance_ = kTypeAllowance;
};

}  // namespace

absl::StatusOr<Module> InferTypes(const Module& module) {
  TENON_RETURN_IF_ERROR(CheckDataTypes(module));
  for (const auto& [name, function] : module.functions) {
    TENON_RETURN_IF_ERROR(CheckDeclarations(function, module));
  }
  const std::vector<Definition> definitions = CalleesFirst(module);
  Widenings widenings;
  for (int round = 1;; ++round) {
    const Widenings known = widenings;
    Inference inference(module, definitions, widenings);
    const absl::Status status = inference.Solve();
    if (widenings != known && round < kMaxRounds) continue;
    TENON_RETURN_IF_ERROR(status);
    return inference.Typed();
  }
}

}  // namespace tenon::graph

//! In Spark, `GROUP BY window(ts, ..)` gives the rest of the query a column named `window`. DataFusion finds a key only
//! by its whole expression, so each use of that name becomes the call.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, GroupByExpr, Ident, Query, Select, SelectItem, Value, VisitMut, VisitorMut,
};

use super::Session;

pub fn name_window(session: &Session, select: &mut Select) {
    let GroupByExpr::Expressions(keys, _) = &select.group_by else { return };
    let Some((name, call)) = keys.iter().find_map(|key| Some((window_name(key)?, key.clone()))) else { return };
    for item in &mut select.projection {
        if matches!(item, SelectItem::UnnamedExpr(expr) if *expr == call) {
            *item = SelectItem::ExprWithAlias { expr: call.clone(), alias: Ident::new(&name) };
        }
    }
    let mut namer = Namer { session, name, call, depth: 0 };
    let _ = select.projection.visit(&mut namer);
    let _ = select.having.visit(&mut namer);
}

fn window_name(expr: &Expr) -> Option<String> {
    function_name(expr).filter(|name| name == "window" || name == "session_window")
}

fn function_name(expr: &Expr) -> Option<String> {
    if let Expr::Function(function) = expr { Some(function.name.to_string().to_lowercase()) } else { None }
}

struct Namer<'a> {
    session: &'a Session,
    name: String,
    call: Expr,
    /// How many aggregates, windows and subqueries enclose this place. In those, the name is a column of the input.
    depth: usize,
}

impl Namer<'_> {
    fn reads_input(&self, expr: &Expr) -> bool {
        let is_aggregate = matches!(expr, Expr::Function(function) if function.over.is_none())
            && function_name(expr).is_some_and(|name| self.session.state.aggregate_functions().contains_key(&name));
        is_aggregate || window_name(expr).is_some()
    }
}

impl VisitorMut for Namer<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.depth += usize::from(self.reads_input(expr));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.depth -= usize::from(self.reads_input(expr));
        let is_window = |name: &Ident| self.depth == 0 && name.value.eq_ignore_ascii_case(&self.name);
        match expr {
            Expr::Identifier(name) if is_window(name) => *expr = self.call.clone(),
            Expr::CompoundIdentifier(names) if is_window(&names[0]) => {
                let field = |name: &Ident| AccessExpr::Dot(Expr::value(Value::SingleQuotedString(name.value.clone())));
                let access_chain = names[1..].iter().map(field).collect();
                *expr = Expr::CompoundFieldAccess { root: Box::new(self.call.clone()), access_chain };
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

# The options of each public database. One with no subject is a single table of histories.
bank:
  subject: account
  tables:
    district: {primary_key: district_id, public: true}
    account: {primary_key: account_id, foreign_keys: [&district {columns: district_id, table: district}]}
    client: {primary_key: client_id, foreign_keys: [*district]}
    disp:
      primary_key: disp_id
      foreign_keys: [&account {columns: account_id, table: account}, {columns: client_id, table: client}]
    card: {primary_key: card_id, foreign_keys: [{columns: disp_id, table: disp}]}
    loan: {primary_key: loan_id, foreign_keys: [*account]}
    order: {primary_key: order_id, foreign_keys: [*account], columns: {account_to: {kind: id}}}
baseball:
  subject: players
  tables:
    players: {primary_key: playerID, columns: {nameFirst: {kind: name}, nameLast: {kind: name}}}
    fielding: {foreign_keys: [{columns: playerID, table: players}], order_by: yearID}
billing: &event_log
  tables:
    events: {entity: case_id, order_by: timestamp}
fines: *event_log
purchases:
  tables:
    purchases: {entity: users_id, order_by: date}
retail:
  subject: customers
  tables:
    customers: {primary_key: CustomerID}
    products: {primary_key: StockCode, public: true, columns: {Description: {kind: text}}}
    invoices: {primary_key: InvoiceNo, foreign_keys: [{columns: CustomerID, table: customers}], order_by: InvoiceDate}
    lines: {foreign_keys: [{columns: InvoiceNo, table: invoices}, {columns: StockCode, table: products}]}
sepsis: *event_log
students:
  subject: student
  tables:
    course: {primary_key: &course_key [code_module, code_presentation], public: true}
    assessment: {primary_key: id_assessment, foreign_keys: [&course {columns: *course_key, table: course}], public: true}
    student:
      primary_key: &student_key [code_module, code_presentation, id_student]
      foreign_keys: [*course]
      columns: {id_student: {kind: id}}
    student_registration: {primary_key: *student_key, foreign_keys: [&student {columns: *student_key, table: student}]}
    student_assessment:
      primary_key: [id_assessment, id_student]
      foreign_keys: [*student, {columns: id_assessment, table: assessment}]
      order_by: date_submitted

# The tables that frameworks keep for themselves, and how `tree-assets init` treats them.
#
# Under each framework and role, a table's name, which may have a `*`, lists the columns that it must have. They keep an
# application's own `jobs` or `sessions` from being taken for a framework's. A column that has options gets them in
# the config, and need not be there.

roles:
  migrations: {treatment: public, reason: "migrations: without them it would migrate again"}
  content types: {treatment: public, reason: "content types: its code finds models by them"}
  permissions: {treatment: public, reason: "permissions: its code asks for them by name"}
  settings: {treatment: public, reason: "settings: it does not start without them"}
  codes: {treatment: private, reason: "codes: it accepts no others"}
  sessions: {treatment: empty, reason: "sessions: nobody is logged in to a copy"}
  tokens: {treatment: empty, reason: "tokens: a copy has no use for them"}
  credentials: {treatment: empty, reason: "credentials: invented ones could not be decrypted"}
  queues: {treatment: empty, reason: "jobs: a worker would run invented ones"}
  caches: {treatment: empty, reason: "cache: it is filled again as needed"}
  locks: {treatment: empty, reason: "locks: nothing holds one in a copy"}

frameworks:
  Django:
    migrations:
      django_migrations: [app, name, applied]
    content types:
      django_content_type: [app_label, model]
    permissions:
      auth_permission: [codename, content_type_id]
    settings:
      django_site: [domain, name]
    codes:
      django_admin_log: [change_message, action_flag: {values: [1, 2, 3]}]
    sessions:
      django_session: [session_key, session_data]
      user*sessions_*session: [session_key]
    tokens:
      authtoken_token: [key, user_id]
      knox_authtoken: [digest]
      oauth2_provider_*token: [application_id]
      oauth2_provider_*grant: [scope]
      token_blacklist_*token: [id]
      account_emailconfirmation: [key]
      socialaccount_socialtoken: [token]
      social_auth_partial: [token]
      mfa_authenticator: [data]
      otp_*device: [confirmed]
      otp_static_statictoken: [token]
    queues:
      django_celery_results_*: [id]
      django_celery_beat_periodictask: [task]
      django_celery_beat_periodictasks: [last_update]
      django_q_*: [id]
      django_tasks_database_*: [task_path]
      background_task*: [task_name]
    caches:
      "*": [cache_key, value, expires]
      thumbnail_kvstore: [key, value]

  Rails:
    migrations:
      schema_migrations: [version]
      data_migrations: [version]
    settings:
      ar_internal_metadata: [key, value]
    sessions:
      sessions: [session_id, data]
    tokens:
      oauth_access_tokens: [token]
      oauth_access_grants: [token]
    queues:
      delayed_jobs: [handler]
      good_job*: [id]
      que_jobs: [job_class]
      solid_queue_*: [id]
      solid_cable_messages: [payload]
    caches:
      solid_cache_entries: [key, value]

  Alembic:
    migrations:
      "*alembic_version*": [version_num]

  Flyway:
    migrations:
      "*": [installed_rank, version, script, checksum, installed_by: {kind: drop}]

  Liquibase:
    migrations:
      databasechangelog: [id, author, filename, md5sum, comments: {kind: drop}]
    locks:
      databasechangeloglock: [locked]

  Prisma:
    migrations:
      _prisma_migrations: [migration_name, checksum, logs: {kind: drop}]
    sessions:
      session*: [sessiontoken, expires]
    tokens:
      verification*token*: [identifier, token]

  Laravel:
    migrations:
      migrations: [migration, batch]
    permissions:
      permissions: [name, guard_name]
    sessions:
      sessions: [payload, last_activity]
    tokens:
      password_resets: [email, token]
      password_reset_tokens: [email, token]
      personal_access_tokens: [tokenable_type, token]
      oauth_*_tokens: [revoked]
      oauth_*_codes: [revoked]
    queues:
      jobs: [queue, payload, attempts, available_at]
      job_batches: [pending_jobs]
      failed_jobs: [queue, payload, exception]
    caches:
      cache: [key, value, expiration]
    locks:
      cache_locks: [key, owner, expiration]

  Airflow:
    credentials:
      connection: [conn_id, password]
      variable: [val, is_encrypted]
    sessions:
      session: [session_id, data]

  Celery:
    queues:
      celery_task*meta: [result]
      kombu_*: [id]

  Knex:
    migrations:
      knex_migrations: [name, batch]
      knex_migrations_lock: [is_locked]

  Sequelize:
    migrations:
      sequelizemeta: [name]

  Entity Framework:
    migrations:
      __efmigrationshistory: [migrationid]

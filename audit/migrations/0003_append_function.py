"""How PostgreSQL appends to a chain. `audit.appending` calls it, and does the same by itself on SQLite."""

from django.db import migrations

FUNCTION = """
CREATE FUNCTION audit_append(drafts json, wait boolean) RETURNS text[] LANGUAGE plpgsql STRICT AS $$
DECLARE
    own record;
    head audit_head;
    seqs bigint[];
    prevs text[];
    hashes text[];
    done text[] := '{}';
BEGIN
    FOR own IN
        SELECT tenant, array_agg(before ORDER BY place) AS befores, array_agg(after ORDER BY place) AS afters,
               array_agg(place ORDER BY place) AS places
        FROM ROWS FROM (json_to_recordset(drafts) AS (tenant text, before text, after text))
             WITH ORDINALITY AS given(tenant, before, after, place)
        GROUP BY tenant ORDER BY tenant
    LOOP
        IF wait THEN
            SELECT * INTO head FROM audit_head WHERE tenant = own.tenant FOR UPDATE;
            IF NOT FOUND THEN
                INSERT INTO audit_head (tenant, seq, hash, purged, dropped) VALUES (own.tenant, 0, repeat('0', 64), 0, 0)
                ON CONFLICT DO NOTHING;
                SELECT * INTO STRICT head FROM audit_head WHERE tenant = own.tenant FOR UPDATE;
            END IF;
        ELSE
            SELECT * INTO head FROM audit_head WHERE tenant = own.tenant FOR UPDATE SKIP LOCKED;
            CONTINUE WHEN NOT FOUND;
        END IF;
        FOR step IN 1..cardinality(own.places) LOOP
            head.seq := head.seq + 1;
            prevs[own.places[step]] := head.hash;
            head.hash := encode(sha256(convert_to(
                own.befores[step] || ',"prev":"' || head.hash || '","seq":' || head.seq || ',' || own.afters[step], 'UTF8'
            )), 'hex');
            seqs[own.places[step]] := head.seq;
            hashes[own.places[step]] := head.hash;
        END LOOP;
        UPDATE audit_head SET seq = head.seq, hash = head.hash WHERE tenant = own.tenant;
        done := done || own.tenant;
    END LOOP;
    INSERT INTO audit_event (tenant, at, action, actor, client, subject, target, operation, outcome, data, data_hash, seq, prev, hash)
    SELECT tenant, at, action, actor, client, subject, target, operation, outcome, data, data_hash,
           seqs[ordinality], prevs[ordinality], hashes[ordinality]
    FROM json_populate_recordset(NULL::audit_event, drafts) WITH ORDINALITY WHERE tenant = ANY(done);
    RETURN done;
END $$"""


def create_function(apps, schema_editor):
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute(FUNCTION, params=None)


class Migration(migrations.Migration):
    dependencies = [("audit", "0002_append_only")]

    operations = [migrations.RunPython(create_function)]

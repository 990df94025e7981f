ALTER TABLE stored_latest_recommendations
    ADD COLUMN IF NOT EXISTS supplier_id LowCardinality(Nullable(String)),
    ADD COLUMN IF NOT EXISTS stock_estimate Nullable(Float64),
    ADD COLUMN IF NOT EXISTS stock_doubt Nullable(Float64),
    ADD COLUMN IF NOT EXISTS count_value Float64,
    ADD COLUMN IF NOT EXISTS expiring_units Float64,
    ADD COLUMN IF NOT EXISTS supplier_adjustment Float64,
    ADD COLUMN IF NOT EXISTS from_uplift Float64;

ALTER TABLE stored_final_orders
    ADD COLUMN IF NOT EXISTS supplier_id LowCardinality(Nullable(String)),
    ADD COLUMN IF NOT EXISTS stock_estimate Nullable(Float64),
    ADD COLUMN IF NOT EXISTS stock_doubt Nullable(Float64),
    ADD COLUMN IF NOT EXISTS count_value Float64,
    ADD COLUMN IF NOT EXISTS expiring_units Float64,
    ADD COLUMN IF NOT EXISTS supplier_adjustment Float64,
    ADD COLUMN IF NOT EXISTS from_uplift Float64;

ALTER TABLE stored_recommendations
    ADD COLUMN IF NOT EXISTS supplier_id LowCardinality(Nullable(String)),
    ADD COLUMN IF NOT EXISTS stock_estimate Nullable(Float64),
    ADD COLUMN IF NOT EXISTS stock_doubt Nullable(Float64),
    ADD COLUMN IF NOT EXISTS count_value Float64,
    ADD COLUMN IF NOT EXISTS expiring_units Float64,
    ADD COLUMN IF NOT EXISTS supplier_adjustment Float64,
    ADD COLUMN IF NOT EXISTS from_uplift Float64;

-- A view keeps the columns that `*` stood for when it was made.
ALTER TABLE stored_copy_latest MODIFY QUERY SELECT * FROM stored_recommendations;

ALTER TABLE stored_copy_finals MODIFY QUERY SELECT * FROM stored_recommendations WHERE final;

CREATE OR REPLACE VIEW latest_recommendations AS SELECT * FROM stored_latest_recommendations FINAL;

CREATE OR REPLACE VIEW recommendations AS SELECT * FROM stored_recommendations FINAL;

CREATE OR REPLACE VIEW final_orders AS SELECT * FROM stored_final_orders FINAL;

CREATE OR REPLACE VIEW orders AS
SELECT * FROM final_orders
UNION ALL
SELECT * FROM latest_recommendations WHERE NOT final;

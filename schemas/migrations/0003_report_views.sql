CREATE OR REPLACE VIEW feed_health AS
SELECT
    h.store_id AS store_id,
    h.status AS status,
    h.as_of AS as_of,
    h.sales_through AS sales_through,
    dateDiff('minute', h.sales_through, h.as_of) AS minutes_since_sale,
    h.lines_today AS lines_today,
    h.usual_lines_by_now AS usual_lines_by_now,
    h.lines_today / nullIf(h.usual_lines_by_now, 0) AS traffic,
    arrayCount(time -> time > h.as_of - INTERVAL 1 DAY, a.times) AS alerts_last_day,
    h.time_zone AS time_zone,
    h.stored_at AS stored_at
FROM store_health AS h
LEFT JOIN
(
    SELECT store_id, groupArray(at) AS times
    FROM alerts
    WHERE at > (SELECT min(as_of) - INTERVAL 1 DAY FROM store_health)
    GROUP BY store_id
) AS a ON a.store_id = h.store_id;

-- Midnight's forecast against the day's sales. A day with an empty shelf, a closure or a silent
-- feed does not show demand, so it is left out. Losses are the pinball loss at 0.8, in units.
CREATE OR REPLACE VIEW forecast_accuracy AS
WITH miss -> greatest(0.8 * miss, -0.2 * miss) AS pinball
SELECT
    d.day AS day,
    d.store_id AS store_id,
    coalesce(i.category, '') AS category,
    count() AS store_items,
    sum(d.units) AS units,
    sum(d.expected) AS expected,
    sum(d.planned) AS uncorrected_expected,
    sum(d.expected) / nullIf(sum(d.units), 0) - 1 AS bias,
    sum(d.planned) / nullIf(sum(d.units), 0) - 1 AS uncorrected_bias,
    avg(pinball(d.units - d.p80)) AS loss,
    avg(pinball(d.units - d.uncorrected_p80)) AS uncorrected_loss,
    avg(d.units <= d.p80) AS coverage,
    avg(d.units <= d.uncorrected_p80) AS uncorrected_coverage
FROM closed_days AS d
LEFT JOIN items AS i ON i.item_id = d.item_id
WHERE d.exposure >= 0.99 AND d.p80 IS NOT NULL AND d.uncorrected_p80 IS NOT NULL
GROUP BY day, store_id, category;

-- A lift is a multiple of the baseline, over the part of the day when the item could be bought.
CREATE OR REPLACE VIEW promo_performance AS
SELECT
    d.item_id AS item_id,
    any(i.name) AS name,
    d.promo_type AS promo_type,
    d.day - toInt32(d.promo_day - 1) AS started,
    d.promo_day AS promo_day,
    d.day AS day,
    count() AS stores,
    avg(1 - d.price / nullIf(d.regular_price, 0)) AS discount,
    sum(d.units) AS units,
    sum(d.baseline * d.exposure) AS baseline_units,
    sum(d.planned * d.exposure) / nullIf(baseline_units, 0) AS planned_lift,
    sum(d.expected * d.exposure) / nullIf(baseline_units, 0) AS corrected_lift,
    sum(d.units) / nullIf(baseline_units, 0) AS actual_lift
FROM closed_days AS d
LEFT JOIN items AS i ON i.item_id = d.item_id
WHERE d.promo_day > 0 AND d.exposure > 0 AND d.planned IS NOT NULL
GROUP BY d.item_id, d.promo_type, d.promo_day, d.day;

-- Money is null where the cost or the price is unknown.
CREATE OR REPLACE VIEW waste_and_lost_sales AS
SELECT
    d.day AS day,
    d.store_id AS store_id,
    d.item_id AS item_id,
    i.name AS name,
    i.category AS category,
    d.waste_units AS waste_units,
    d.waste_units * d.unit_cost AS waste_cost,
    d.lost_units AS lost_units,
    d.lost_units * d.price AS lost_revenue,
    d.lost_units * (d.price - d.unit_cost) AS lost_margin
FROM closed_days AS d
LEFT JOIN items AS i ON i.item_id = d.item_id
WHERE d.waste_units != 0 OR d.lost_units != 0;

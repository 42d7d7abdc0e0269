import static org.quartz.CalendarIntervalScheduleBuilder.calendarIntervalSchedule;
import static org.quartz.CronScheduleBuilder.cronSchedule;
import static org.quartz.DailyTimeIntervalScheduleBuilder.dailyTimeIntervalSchedule;
import static org.quartz.SimpleScheduleBuilder.simpleSchedule;

import java.io.StringReader;
import java.sql.*;
import java.time.*;
import java.util.*;
import java.util.Date;
import org.quartz.*;
import org.quartz.DateBuilder.IntervalUnit;
import org.quartz.impl.StdSchedulerFactory;
import org.quartz.impl.calendar.*;
import org.quartz.impl.matchers.GroupMatcher;
import org.quartz.impl.triggers.CronTriggerImpl;
import org.quartz.spi.OperableTrigger;
import org.quartz.utils.ConnectionProvider;

/**
 * Fills the database at a JDBC URL through Quartz, which is never started, and prints each stored
 * trigger's name and next 20 times. All are in 2040, so that the tests do not depend on today.
 */
public class QuartzStore {
  static String url;
  static Scheduler scheduler;

  public static class Plain implements Job {
    public void execute(JobExecutionContext context) {}
  }

  @DisallowConcurrentExecution
  @PersistJobDataAfterExecution
  public static class Exclusive extends Plain {}

  public static class OwnCalendar extends WeeklyCalendar {}

  public static class OwnTrigger extends CronTriggerImpl {
    public boolean hasAdditionalProperties() { return true; }
  }

  public static class Connections implements ConnectionProvider {
    public void initialize() {}

    public Connection getConnection() throws SQLException { return DriverManager.getConnection(url); }

    public void shutdown() {}
  }

  static Scheduler open(String prefix, boolean useProperties) throws Exception {
    Properties settings = new Properties();
    for (String line : List.of(
        "scheduler.instanceName=" + prefix,
        "threadPool.threadCount=1",
        "jobStore.class=org.quartz.impl.jdbcjobstore.JobStoreTX",
        "jobStore.driverDelegateClass=org.quartz.impl.jdbcjobstore.PostgreSQLDelegate",
        "jobStore.tablePrefix=" + prefix,
        "jobStore.useProperties=" + useProperties,
        "jobStore.dataSource=main",
        "dataSource.main.connectionProvider.class=QuartzStore$Connections")) {
      settings.load(new StringReader("org.quartz." + line));
    }
    return new StdSchedulerFactory(settings).getScheduler();
  }

  static Date at(String wall) {
    return Date.from(LocalDateTime.parse(wall).atZone(ZoneId.systemDefault()).toInstant());
  }

  static TimeZone zone(String name) { return TimeZone.getTimeZone(name); }

  static TriggerBuilder<?> on(String name, ScheduleBuilder<?> schedule) {
    return TriggerBuilder.newTrigger()
        .withIdentity(name).startAt(at("2040-01-05T10:15:20.250")).withSchedule(schedule);
  }

  static JobBuilder job(String name) { return JobBuilder.newJob(Plain.class).withIdentity(name); }

  static void add(TriggerBuilder<?> builder) throws Exception {
    Trigger trigger = builder.build();
    scheduler.scheduleJob(job(trigger.getKey().getName()).build(), trigger);
  }

  static void except(String name, org.quartz.Calendar calendar, String cron) throws Exception {
    scheduler.addCalendar(name, calendar, false, false);
    add(on(name, cronSchedule(cron)).modifiedByCalendar(name));
  }

  static CalendarIntervalScheduleBuilder every(int count, IntervalUnit unit) {
    return calendarIntervalSchedule().withInterval(count, unit);
  }

  static DailyTimeIntervalScheduleBuilder daily(int minutes, int from, int to) {
    return dailyTimeIntervalSchedule().withIntervalInMinutes(minutes)
        .startingDailyAt(new TimeOfDay(from, 30)).endingDailyAt(new TimeOfDay(to, 30));
  }

  static void schedules() throws Exception {
    for (String cron : List.of(
        "0 0/7 * * * ?", "15 10 9 ? * 2-6", "0 0 12 LW * ?", "0 0 12 L-3 * ?", "0 0 8 15W * ?",
        "0 0 8 ? * 6#3", "0 0 8 ? * 6L", "0 0 22-1 ? * FRI-MON", "0 0 6 29 2 ? 2040-2060")) {
      add(on("cron " + cron.replace('/', '%'), cronSchedule(cron)));
    }
    List<String> zones = new ArrayList<>(ZoneId.SHORT_IDS.keySet());
    zones.addAll(List.of("GMT+08:00", "GMT-3", "GMT+05:30", "GMT", "Japan"));
    for (String name : zones) {
      add(on("zone " + name, cronSchedule("0 0 12 1 * ?").inTimeZone(zone(name))));
    }
    add(on("cron-ends", cronSchedule("0 0 12 * * ?")).endAt(at("2040-01-09T12:00")));
    add(on("cron-starts", cronSchedule("20 15 10 * * ?")));
    add(on("cron-gap", cronSchedule("0 30 2 * * ?")).startAt(at("2040-03-20T00:00")));
    add(on("once", simpleSchedule()));
    add(on("endless", simpleSchedule().withIntervalInSeconds(90).repeatForever()));
    add(on("counted", simpleSchedule().withIntervalInMinutes(5).withRepeatCount(6)));
    add(on("simple-days", simpleSchedule().withIntervalInHours(24 * 7).repeatForever()));
    add(on("simple-ends", simpleSchedule().withIntervalInHours(1).repeatForever())
        .endAt(at("2040-01-05T14:15:20.250")));
    for (IntervalUnit unit : IntervalUnit.values()) { // Quartz looks only 100 years ahead.
      if (unit != IntervalUnit.MILLISECOND) add(on("every " + unit, every(3, unit)));
    }
    add(on("every-zoned", every(2, IntervalUnit.WEEK).inTimeZone(zone("America/New_York"))));
    add(on("every-ends", every(1, IntervalUnit.DAY)).endAt(at("2040-01-09T10:15:20.250")));
    add(on("every-31st", every(1, IntervalUnit.MONTH)).startAt(at("2040-08-31T09:00")));
    add(on("every-leap-day", every(1, IntervalUnit.YEAR)).startAt(at("2040-02-29T09:00")));
    add(on("every-gap", every(1, IntervalUnit.DAY).preserveHourOfDayAcrossDaylightSavings(true)
        .skipDayIfHourDoesNotExist(true)).startAt(at("2040-03-20T02:30")));
    add(on("daily", daily(100, 9, 17).onMondayThroughFriday()));
    add(on("daily-to-its-end", daily(120, 9, 15).onSaturdayAndSunday()));
    add(on("daily-counted", daily(45, 9, 12).withRepeatCount(8)));
    add(on("daily-once", daily(24 * 60, 9, 9).onDaysOfTheWeek(1, 4)));
    add(on("daily-all-day", dailyTimeIntervalSchedule().withIntervalInHours(5)));
  }

  static void calendars() throws Exception {
    String noon = "0 0 12 * * ?";
    AnnualCalendar annual = new AnnualCalendar();
    annual.setDayExcluded(new GregorianCalendar(2001, 0, 7), true);
    annual.setDayExcluded(new GregorianCalendar(1999, 0, 19), true);
    except("annual", annual, noon);
    HolidayCalendar holidays = new HolidayCalendar(new WeeklyCalendar());
    holidays.addExcludedDate(at("2040-01-10T15:00"));
    holidays.addExcludedDate(at("2040-01-16T00:00"));
    except("holidays", holidays, noon);
    MonthlyCalendar monthly = new MonthlyCalendar(zone("Asia/Tokyo"));
    monthly.setDayExcluded(9, true);
    except("monthly", monthly, "0 0 20 * * ?");
    except("window", new DailyCalendar("02:00", "06:00"), "0 0 0/2 * * ?");
    DailyCalendar inverted = new DailyCalendar("08:00", "16:00");
    inverted.setInvertTimeRange(true);
    except("inverted", inverted, "0 0 0/2 * * ?");
    except("nights", new CronCalendar(null, "* * 0-7 ? * *", zone("PST")), "0 0 0/3 * * ?");
    add(on("counted-holidays", simpleSchedule().withIntervalInHours(24).withRepeatCount(9))
        .modifiedByCalendar("holidays"));
  }

  static void settings() throws Exception {
    CronScheduleBuilder noon = cronSchedule("0 0 12 * * ?");
    scheduler.scheduleJob(
        job("report").withIdentity("report", "billing").ofType(Exclusive.class).requestRecovery()
            .withDescription("Sends it.").usingJobData("region", "Türkiye ${{ run.id }}")
            .usingJobData("page.size", 50).usingJobData("draft", true).build(),
        Set.of(
            on("usual", noon).withPriority(9).withIdentity("usual", "held").build(),
            on("apac", noon).withPriority(9).usingJobData("region", "apac").build()),
        false);
    scheduler.pauseTriggers(GroupMatcher.triggerGroupEquals("held"));
    add(on("late", noon).withIdentity("late", "held"));
    add(on("run-all", cronSchedule("0 0 1 * * ?").withMisfireHandlingInstructionIgnoreMisfires()));
    add(on("skip", cronSchedule("0 0 1 * * ?").withMisfireHandlingInstructionDoNothing()));
    add(on("too-fine", simpleSchedule().withIntervalInMilliseconds(1500).repeatForever()));
    except("own-calendar", new OwnCalendar(), "0 0 12 * * ?");
    JobDetail objects = job("objects").storeDurably().usingJobData("kept", "yes").build();
    objects.getJobDataMap().put("since", new Date(0));
    scheduler.addJob(objects, false);
    OwnTrigger own = new OwnTrigger();
    own.setName("blob");
    own.setCronExpression("0 0 12 * * ?");
    scheduler.scheduleJob(job("blob").build(), own);
  }

  public static void main(String[] args) throws Exception {
    url = args[0];
    try {
      scheduler = open("qrtz_", false);
      schedules();
      calendars();
      settings();
      for (TriggerKey key : scheduler.getTriggerKeys(GroupMatcher.anyTriggerGroup())) {
        OperableTrigger trigger = (OperableTrigger) scheduler.getTrigger(key);
        String calendar = trigger.getCalendarName();
        System.out.print(key.getName());
        for (Date time : TriggerUtils.computeFireTimes(
            trigger, calendar == null ? null : scheduler.getCalendar(calendar), 20)) {
          System.out.print("\t" + time.toInstant());
        }
        System.out.println();
      }
      scheduler.shutdown();
      scheduler = open("text_", true);
      scheduler.addJob(job("text").storeDurably().usingJobData("a key", "é=\n😀").build(), false);
      scheduler.shutdown();
    } catch (Exception error) {
      error.printStackTrace();
      System.exit(1); // Quartz's threads would keep the process alive.
    }
  }
}
